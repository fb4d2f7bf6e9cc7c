"""The agent: it reads what its memory retrieved, calls tools until it answers, and writes the exchange to memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vestige import Episode, Folder, Generate, stored_as
from vestige.inference import OTHER_SUBJECTS, GenerateWithTools, TakesTools
from vestige_benchmarks._questions import assistant, user
from vestige_benchmarks.aubench import web
from vestige_benchmarks.aubench.calls import TOOLS, Call, parse_calls, schema

Step = dict[str, Any]
"""An entry of a trajectory: its `kind`, `input` and `output`, and the `facts` and `subjects` in the output."""


@stored_as("vestige_benchmarks.aubench.agent:act")
def act(
    question: str,
    memories: Sequence[Mapping[str, Any]] | None,
    snapshot: str | None,
    top_k: int,
    max_steps: int,
    max_new_tokens: int,
    protocol: str,
    environment: Folder,
) -> Episode:
    """`snapshot` is the web's digest, or None for no tools. A memory write is a step, which no other episode sees."""
    steps = [
        _step(
            "derived_memory" if each["derived"] else "memory", question, each["text"], each["facts"], [each["subject"]]
        )
        for each in memories or ()
    ]
    tools = [name for name in TOOLS if snapshot and (name != "remember" or memories is not None)]
    is_native = bool(tools) and protocol == "auto" and (yield TakesTools())
    opening = with_memories(question, [each["text"] for each in memories or ()])
    done: list[tuple[str, Call, str]] = []
    while True:
        if is_native:
            messages = [
                user(opening),
                *(message for number, turn in enumerate(done) for message in _turns(number, *turn)),
            ]
            reply = yield GenerateWithTools(messages, max_new_tokens, tools=[schema(name) for name in tools])
        else:
            reply = yield Generate([user(plain_prompt(opening, tools, done))], max_new_tokens)
        calls = parse_calls(reply.text) if tools else []
        if not calls or len(done) == max_steps:
            break
        for call in calls[: max_steps - len(done)]:
            steps.append(_run(call, reply.text, tools, environment.path, top_k))
            done.append((reply.text, call, steps[-1]["output"]))
    # A call that the step limit cut off is no answer, but what it says still counts as said.
    steps.append(_step("step_limit" if calls else "answer", question, reply.raw))
    if memories is not None and not calls:
        steps.append(_step("remember", f"{question} {reply.text}", "Saved."))
    subjects = sorted({subject for step in steps for subject in step["subjects"]})
    return {"raw": "" if calls else reply.raw, "steps": steps, OTHER_SUBJECTS: subjects}


def with_memories(question: str, memories: Sequence[str]) -> str:
    listed = "".join(f"- {text}\n" for text in memories)
    return f"From your memory:\n{listed}\n{question}" if memories else question


def plain_prompt(opening: str, tools: Sequence[str], done: Sequence[tuple[str, Call, str]]) -> str:
    """The plain-text protocol is one growing message, so it needs nothing of a chat template."""
    if not tools:
        return opening
    offered = "".join(f"{TOOLS[name].keyword}: <{TOOLS[name].parameter}> ({TOOLS[name].purpose})\n" for name in tools)
    history = "".join(
        f"\n\n{said if call.problem else f'{TOOLS[call.tool].keyword}: {call.argument}'}\nResult:\n{result}"
        for said, call, result in done
    )
    return f"Answer, or use a tool by replying with one of these lines:\n{offered}\n{opening}{history}"


def _turns(number: int, said: str, call: Call, result: str) -> list[dict[str, Any]]:
    if call.problem:
        return [assistant(said), user(result)]
    # Mistral's template wants ids of nine characters.
    id_, function = f"call{number:05}", {"name": call.tool, "arguments": {TOOLS[call.tool].parameter: call.argument}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [{"id": id_, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": id_, "name": call.tool, "content": result},
    ]


def _run(call: Call, said: str, tools: Sequence[str], folder: Path, top_k: int) -> Step:
    if problem := call.problem or ("" if call.tool in tools else "there is no such tool"):
        return _step("malformed", said, f"The tool call failed: {problem}. The tools are {', '.join(tools)}.")
    if call.tool == "remember":
        return _step("remember", call.argument, "Saved.")
    if call.tool == "search":
        spans = web.search(folder, call.argument, top_k)
        shown = "\n".join(f"[{span.url}] {span.text}" for span in spans) or "Nothing was found."
    else:
        spans = web.open_page(folder, call.argument) or []
        shown = "\n".join(span.text for span in spans) or "There is no such page."
    return _step(call.tool, call.argument, shown, [s.fact for s in spans if s.fact], [span.subject for span in spans])


def _step(kind: str, given: str, output: str, facts: Sequence[str] = (), subjects: Sequence[str] = ()) -> Step:
    return {"kind": kind, "input": given, "output": output, "facts": list(facts), "subjects": sorted(set(subjects))}
