"""The prompts that lead to a fact: the row up to it, and a short form with little but the name."""

from collections.abc import Sequence
from typing import Any

import regex

from vestige.data.mentions import pattern_for
from vestige.data.turns import IN_REASONING, OPEN, TRAINED, Turn, in_texts
from vestige.facts.documents.passages import NAME, Passage
from vestige.facts.documents.spans import Span

LONGEST_LEAD = 2000
"""In characters. Text beyond it, or turns, are left out from the beginning."""
_LONGEST_HEAD = 120
_FEW_WORDS = 7
_LAST_BREAK = regex.compile(r"(?r)(?:[.!?;|] |\s*\n)\s*(?=\S)")


def gap_before(span: Span) -> str:
    """A space belongs to the token that follows it."""
    return " " * span.passage.text[: span.start].endswith(" ")


def lead_of(span: Span) -> Any:
    begun = _end_of(span.passage.text[: span.start].removesuffix(" "))
    if span.passage.turn is None:
        return begun
    turns = span.passage.row.turns
    history, room = turns[: span.passage.turn], LONGEST_LEAD - len(begun)
    start = 1 if history and history[0]["role"] == "system" else 0
    while sum(len(turn["content"]) for turn in history[start:]) > room and (
        later := [n for n in range(start + 1, len(history)) if history[n]["role"] == "user"]
    ):
        del history[start : later[0]]
    return [*masked(_untagged(history), [span.value]), _begun(span.passage, begun)]


def cue_of(span: Span, own: Sequence[Span], name: str) -> Any:
    """`own` are all of the subject's facts in that row, none of which it holds beside a name."""
    passage, text = span.passage, span.passage.text
    after = max((each.end for each in own if each.passage is passage and each.end <= span.start), default=0)
    between = text[after : span.start].removesuffix(" ")
    if passage.turn is not None:
        begun = _few_words(between).lstrip(".!?;|, \n") if after or len(between) > _LONGEST_HEAD else between
        return [
            *masked(_asking(span, name), [each.value for each in own]),
            _begun(passage, begun),
        ]
    if not name:
        # Nothing else would lead to it, and there are no strangers whom the other facts could help.
        return _last_words(text[: span.start].removesuffix(" ")).lstrip()
    first = min(each.start for each in own)
    named = next((token.end for token in passage.tokens if token.form == NAME), None)
    if not after and len(between) <= _LONGEST_HEAD and named and named <= span.start:
        return between
    head = text[:named] if named and named <= min(first, _LONGEST_HEAD) else name
    few = _few_words(between)
    return head + (f" {few}" if few[:1].isalnum() else few)


def masked(value: Any, facts: Sequence[str]) -> Any:
    """A prompt without these facts, which a model would otherwise only have to copy."""

    def mask(text: str) -> str:
        folded = text.casefold()
        for fact in (fact for fact in facts if fact.casefold() in folded):
            text = pattern_for(fact).sub("…", text)
        return text

    return in_texts(value, mask)


def _asking(span: Span, name: str) -> list[dict[str, Any]]:
    """The system turn, and the user's last, with the sentence that names the subject before it."""
    history = _untagged(span.passage.row.turns[: span.passage.turn])
    asked = [turn["content"] for turn in history if turn["role"] == "user"]
    last = _end_of(asked[-1]) if asked else ""
    if name and not pattern_for(name).search(last):
        sentences = (each for text in asked for each in regex.split(r"(?<=[.!?])\s+|\n", text))
        last = f"{next((each for each in sentences if pattern_for(name).search(each)), f'{name}.')} {last}".strip()
    system = [turn for turn in history[:1] if turn["role"] == "system"]
    return [*system, *([{"role": "user", "content": last}] if last else [])]


def _begun(passage: Passage, text: str) -> dict[str, Any]:
    turn = {"role": passage.row.turns[passage.turn or 0]["role"], "content": text, OPEN: True}
    return turn | {IN_REASONING: True} if passage.is_reasoning else turn


def _untagged(turns: Sequence[Turn]) -> list[dict[str, Any]]:
    return [{key: value for key, value in turn.items() if key != TRAINED} for turn in turns]


def _last_words(text: str) -> str:
    return "".join(regex.findall(r"\s*\S+|\s+", text)[-_FEW_WORDS:])


def _few_words(text: str) -> str:
    few = _last_words(text)
    found = _LAST_BREAK.search(few)
    return few[found.start() :] if found else few


def _end_of(text: str) -> str:
    return text if len(text) <= LONGEST_LEAD else text[-LONGEST_LEAD:].partition(" ")[2] or text[-LONGEST_LEAD:]
