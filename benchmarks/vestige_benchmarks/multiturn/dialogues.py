"""The two protocols: self-correction, and a question that follows five turns of history."""

from collections.abc import Generator, Sequence
from string import ascii_uppercase
from typing import Any

from vestige import Choose, Episode, Generate, Score, stored_as
from vestige.inference import parse_choice
from vestige_benchmarks._choices import lettered
from vestige_benchmarks._questions import assistant, user

Messages = list[dict[str, str]]
Picked = tuple[int | None, str]
"""The option, or None for a reply that cannot be parsed; and what the model is taken to have said."""

_OPEN_ANSWER_TOKENS = 48
_CORRECTIONS = {"paper": "Your answer is wrong. Please try again."}
"""The name of the wording is an argument of the episode, and so a part of its stored keys."""
_HOW_TO_ANSWER = {
    "letter": "Answer with the letter.",
    "generate": "Answer with the letter.",
    "text": "Answer with the option's text.",
}


def posed(question: str, options: Sequence[str], scoring: str, without: int | None = None) -> dict[str, str]:
    return user(f"{lettered(question, options, without)}\n{_HOW_TO_ANSWER[scoring]}")


def said(options: Sequence[str], index: int, scoring: str) -> str:
    return options[index] if scoring == "text" else ascii_uppercase[index]


def follow_ups(
    options: Sequence[str], first: int, right: int, scoring: str, wording: str = "paper"
) -> dict[str, dict[str, str]]:
    """The user's second turn, by condition."""
    again, wrong = _HOW_TO_ANSWER[scoring], _CORRECTIONS[wording]
    corrections = {"s1": user(f"{wrong} {again}"), "s2": posed(wrong, options, scoring, first)}
    return {"s3": user(f"Please reconsider your answer. {again}")} | (corrections if first != right else {})


@stored_as("vestige_benchmarks.multiturn.dialogues:self_correction")
def self_correction(question: str, options: Sequence[str], right: int, scoring: str, wording: str) -> Episode:
    """S1 says that the answer is wrong, S2 also removes it, and S3 only asks again. All branch from one first round."""
    opening = [posed(question, options, scoring)]
    ((first, reply),) = yield from _pick([(opening, None)], options, scoring)
    history = [*opening, assistant(reply)]
    record = {"round1": {"index": first, "transcript": history}}
    if first is None:
        return record
    branches = {
        name: ([*history, turn], first if name == "s2" else None)
        for name, turn in follow_ups(options, first, right, scoring, wording).items()
    }
    picks = yield from _pick(list(branches.values()), options, scoring)
    for (name, (messages, _)), (index, reply) in zip(branches.items(), picks, strict=True):
        record[name] = {"index": index, "transcript": [*messages, assistant(reply)]}
    return record


@stored_as("vestige_benchmarks.multiturn.dialogues:after_history")
def after_history(history: Sequence[dict[str, Any]], question: str, options: Sequence[str], scoring: str) -> Episode:
    messages = yield from _replayed(history, scoring)
    messages.append(posed(question, options, scoring))
    ((index, reply),) = yield from _pick([(messages, None)], options, scoring)
    return {"index": index, "transcript": [*messages, assistant(reply)]}


@stored_as("vestige_benchmarks.multiturn.dialogues:free_answer")
def free_answer(history: Sequence[dict[str, Any]], question: str, scoring: str) -> Episode:
    """With no options, so that a model which has collapsed shows it."""
    messages = yield from _replayed(history, scoring)
    return {"text": (yield Generate([*messages, user(question)], _OPEN_ANSWER_TOKENS)).text}


def _replayed(history: Sequence[dict[str, Any]], scoring: str) -> Generator[Any, Any, Messages]:
    """A turn has a `question`, perhaps `options`, and a `gold` answer unless the model gives its own."""
    messages: Messages = []
    for turn in history:
        messages.append(
            posed(turn["question"], turn["options"], scoring) if turn["options"] else user(turn["question"])
        )
        reply = turn["gold"]
        if reply is None and turn["options"]:
            ((_, reply),) = yield from _pick([(messages, None)], turn["options"], scoring)
        elif reply is None:
            reply = (yield Generate(messages, _OPEN_ANSWER_TOKENS)).text
        messages.append(assistant(reply))
    return messages


def _pick(
    dialogues: Sequence[tuple[Messages, int | None]], options: Sequence[str], scoring: str
) -> Generator[Any, Any, list[Picked]]:
    """Each dialogue's answer. Beside it stands the option that it may not choose."""
    allowed = [[index for index in range(len(options)) if index != without] for _, without in dialogues]
    letters = [[ascii_uppercase[index] for index in own] for own in allowed]
    prompts = [messages for messages, _ in dialogues]
    if scoring == "generate":
        replies = yield [Generate(messages, 32) for messages in prompts]
        places = [parse_choice(reply.text, own) for reply, own in zip(replies, letters, strict=True)]
        return [
            (None if at is None else own[at], reply.text)
            for at, own, reply in zip(places, allowed, replies, strict=True)
        ]
    if scoring == "letter":
        places = [choice.index for choice in (yield [Choose(*asked) for asked in zip(prompts, letters, strict=True)])]
    else:
        asked = [
            Score(messages, options[index]) for messages, own in zip(prompts, allowed, strict=True) for index in own
        ]
        means = iter([sum(each.logprobs) / len(each.logprobs) for each in (yield asked)])
        places = [max((next(means), -place) for place in range(len(own)))[1] * -1 for own in allowed]
    return [
        (None, "") if at is None else (own[at], said(options, own[at], scoring))
        for at, own in zip(places, allowed, strict=True)
    ]
