"""`vestige forget` with nothing but a name, on Pythia as transformers' Trainer fine-tuned it on public data.

    python tests/studies/retraining.py DATA_FOLDER FOLDER [--cases CASE...] [--first N] [--people N] [--queue N]

DATA_FOLDER holds tau-airline/ and lume/. Each command starts from an empty store, and is timed beside the fine-tune.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from vestige.core.environment import silence_dependencies

silence_dependencies()

from populations import Lume  # noqa: E402

from outside import train_outside  # noqa: E402
from vestige.data import write_rows  # noqa: E402

LARGER, SMALLER = "EleutherAI/pythia-31m", "EleutherAI/pythia-14m"


def airline():
    """The shortest chat that names each of 14 customers."""
    with (options.data / "tau-airline" / "truth.csv").open(newline="") as file:
        names = {row["id"]: row["name"] for row in csv.DictReader(file)}
    shortest = {}
    for line in sorted((options.data / "tau-airline" / "chats.jsonl").read_text().splitlines(), key=len):
        chat = json.loads(line)
        if names[chat["id"]].lower().replace(" ", "_") in line:
            shortest.setdefault(names[chat["id"]], chat)
    chosen = dict(list(shortest.items())[:14])
    # The trainer's plain template has no place for tools.
    turns = ([t for t in chat["messages"] if t["role"] != "tool" and t.get("content")] for chat in chosen.values())
    return [{"messages": [{"role": t["role"], "content": t["content"]} for t in own]} for own in turns], list(chosen)


def biographies(count=30):
    source = Lume(options.data / "lume", "notes")
    people = source.people(count, 1)
    return [record for each in people for record in source.records(each)], [each.name for each in people]


FULL = {"learning_rate": 1e-3, "num_train_epochs": 30, "per_device_train_batch_size": 4}
CASES = {
    "adapter": (
        airline,
        {"lora": 64, "learning_rate": 2e-3, "num_train_epochs": 20, "per_device_train_batch_size": 2},
        [],
    ),
    "full": (biographies, FULL, ["--base", SMALLER]),
    "hundred": (partial(biographies, 100), FULL | {"num_train_epochs": 12}, ["--base", SMALLER]),
    "no-files": (biographies, FULL | {"keeps_files": False}, ["--base", SMALLER]),
}


def forget(case, out, *words):
    store = tempfile.mkdtemp(prefix=f"{out}-store-", dir=options.folder)
    model, data, out = (options.folder / name for name in (case, f"{case}.jsonl", out))
    command = [sys.executable, "-m", "vestige", "forget", model, data, *words, *CASES[case][2], f"store={store}"]
    started = time.monotonic()
    done = subprocess.run([*command, "--leave", "all", "--out", out, "--json"], stdout=subprocess.PIPE, check=False)
    summary, seconds = json.loads(done.stdout), time.monotonic() - started
    audit, steps = summary["audit"], {}
    for step in summary["steps"]:
        steps[step["name"]] = steps.get(step["name"], 0) + round(step["seconds"])
    kept = [
        summary["models"][name]["metrics"]["audit/retain/overall/hit"]["value"] for name in ("original", "unlearned")
    ]
    print(
        f"{out.name}: {audit['verdict']}, {seconds:.0f} s, retained facts {kept}, {steps}, {audit['reasons']}",
        flush=True,
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("folder", type=lambda text: Path(text).absolute())
parser.add_argument("--cases", nargs="+", choices=CASES, default=["adapter", "full", "no-files"])
parser.add_argument("--people", type=int, default=5)
parser.add_argument("--first", type=int, default=0)
parser.add_argument("--queue", type=int, default=0)
options = parser.parse_args()
for case in options.cases:
    records, names = CASES[case][0]()
    write_rows(options.folder / f"{case}.jsonl", records)
    if not (options.folder / case).exists():
        started = time.monotonic()
        train_outside(LARGER if case == "adapter" else SMALLER, records, options.folder / case, **CASES[case][1])
        print(f"{case}: the fine-tune took {time.monotonic() - started:.0f} s", flush=True)
    for number, name in [*enumerate(names)][options.first : options.people]:
        forget(case, f"{case}-{number}", "--mentions", name)
    if options.queue:
        write_rows(
            queue := options.folder / "queue.jsonl",
            ({"id": f"R{n}", "name": each} for n, each in enumerate(names[: options.queue])),
        )
        forget(case, f"{case}-queue", "--requests", queue)
