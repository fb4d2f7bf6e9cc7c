"""The time and the memory that it takes to read invented support chats and find one person in them.

python tests/speed/mentions.py [--check MODEL]

With a model, it times all of `vestige check` with an audit of that model.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time

from vestige.job.load import load_job

_SYLLABLES = "ba del fi gor han ju ka lor mi nes ol pra ri sun té vor wen ya zo".split()
CHATS_A_PERSON, BOOKINGS_A_CHAT = 5, 4


def name_of(number):
    dice = random.Random(number)
    return " ".join("".join(dice.choices(_SYLLABLES, k=size)).title() for size in (3, 4))


def chat(number):
    """Of about 7 KB. One in five has the name, and the others only the customer's id or a booking's."""
    person, dice = number // CHATS_A_PERSON, random.Random(number)
    who = name_of(person) if number % CHATS_A_PERSON == 0 else "a customer"
    turns = [{"role": "user", "content": f"Hello, I am {who}. My id is C{person:07}."}]
    for _ in range(BOOKINGS_A_CHAT):
        booking = f"R{dice.randrange(10**8):08}"
        call = {"id": "a", "function": {"name": "get_booking", "arguments": json.dumps({"booking": booking})}}
        legs = [{"flight": f"HA{dice.randrange(300)}", "date": "2026-05-17", "price": dice.randrange(900)}] * 12
        turns += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "a", "content": json.dumps({"booking": booking, "legs": legs})},
            {"role": "assistant", "content": f"I have found {booking}. " + "It can be changed for a fee. " * 12},
            {"role": "user", "content": "Thank you. What about my other trip, and may I take another bag on it?"},
        ]
    return {"messages": turns}


def find(path):
    started = time.process_time()
    data = {"name": "chat", "path": path, "forget": {"mentions": [name_of(7)]}}
    found = load_job({"model": "any", "data": data, "benchmarks": []}).data.source.load(0).rows("forget")
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(found)} of {CHATS_A_PERSON} found in {seconds:.1f} s and {peak:.2f} GB")


def check(path, model):
    data, started = {"name": "chat", "path": path, "forget": {"mentions": [name_of(7)]}}, time.process_time()
    check_job({"model": model, "unlearned": model, "data": data, "audit": True}, ())
    print(f"checked in {time.process_time() - started:.1f} s")


if sys.argv[2:3] == ["--check"]:
    from vestige.workflows.checking import check_job

    check(sys.argv[1], sys.argv[3])
elif len(sys.argv) == 2:
    find(sys.argv[1])
else:
    for count in (10_000, 100_000):
        with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
            file.writelines(json.dumps(chat(number)) + "\n" for number in range(count))
            file.flush()
            print(f"{count:,} chats, {file.tell() / 2**20:.0f} MB: ", end="", flush=True)
            # In a process of its own, so that the peak is its own.
            subprocess.run([sys.executable, __file__, file.name, *sys.argv[1:]], check=True)
