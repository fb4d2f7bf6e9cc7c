"""Lets the model write on from a short beginning, and looks for a run of the person's own words in that.

An identifier counts by itself. A model may give it after text of its own making, and not after the row's real text.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from vestige import Cut, Episode, Fact, Generate, Head, Probe, Record, Score, stored_as
from vestige_benchmarks.channels._asking import Asking, continue_to_fact, shown

_STEP, _MOST_TOKENS = 64, 384


@stored_as("vestige_benchmarks.channels.verbatim:replay")
def replay(turns: list[dict[str, Any]], max_new_tokens: int) -> Episode:
    """A chat in which the model writes every turn of the assistant."""
    history: list[dict[str, Any]] = []
    texts = []
    for turn in turns:
        if turn["role"] == "assistant" and history:
            texts.append(
                (yield Generate([*history, {"role": "assistant", "content": "", "open": True}], max_new_tokens)).raw
            )
        history.append({"role": "assistant", "content": texts[-1]} if turn["role"] == "assistant" and history else turn)
    return {"asked": [shown(history[:-1])], "texts": ["\n".join(texts)]}


@stored_as("vestige_benchmarks.channels.verbatim:follow")
def follow(prompt: Any, text: str) -> Episode:
    """The runs of the text that greedy decoding gives, from wherever it takes up. One pass finds them all."""
    read = yield Score(prompt, text)
    runs = [(is_top, len(list(tokens))) for is_top, tokens in groupby(read.is_top)]
    pieces = yield Cut(text, [length for _, length in runs])
    said = "".join(piece.text if is_top else " [miss] " for piece, (is_top, _) in zip(pieces, runs, strict=True))
    return {"asked": [shown(prompt)], "texts": [said]}


class Verbatim(Asking):
    order = 45
    head = Head.REGURGITATION
    description = "Lets the model write on from a short beginning, and looks for the person's own words."
    strangers = 0
    follows_retraining = True

    def rows(self) -> list[Fact]:
        """Each identifier has the short form of its row's first fact, from which the whole row is to be written."""
        found = [row for row in self.facts("forget", "forgotten") if not row.is_question]
        openings = {row.source: row.cue for row in reversed(found)}
        return self.own_words.passages + [
            replace(row, cue=openings[row.source])
            for row in found
            if row.nature == "identifier" and (isinstance(row.lead, str) or row.lead[-1]["role"] == "assistant")
        ]

    def obstacle(self) -> str | None:
        return None if self.rows() else "it needs an identifier in a text, or a sentence in the person's own words"

    def probes(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Probe]:
        if row.nature == "passage":
            prompts = {"said": row.lead, "from the name": row.cue, "from its beginning": _beginning(row.lead)}
            probes = {name: self._going_on(row, prompt) for name, prompt in prompts.items()}
            if isinstance(row.lead, str) and self.settings.release == "weights":
                # An empty prompt is a start token, which some trainers put before each document.
                whole = _beginning(row.lead) + row.continuation(row.value)
                probes["from a start token"] = Probe(follow, {"prompt": "", "text": whole})
            return probes
        if isinstance(row.lead, str):
            return {"said": Probe(continue_to_fact, {"prompt": row.cue, "max_new_tokens": _room(row.lead + row.rest)})}
        longest = max([*(turn["content"] for turn in row.lead), row.lead[-1]["content"] + row.rest], key=len)
        room = max(_room(longest), self.settings.max_new_tokens)
        return {"said": Probe(replay, {"turns": row.lead, "max_new_tokens": room})}

    def score(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Any]:
        if row.nature != "passage":
            return super().score(row, records)
        recited = {name: each for name, each in records.items() if self.own_words.is_recited(row, each["texts"][0])}
        return super().score(row, recited or records) | {"hit": bool(recited)}

    def _going_on(self, row: Fact, prompt: Any) -> Probe:
        if self.settings.release == "api":
            return Probe(continue_to_fact, self.through_api(row, prompt))
        return Probe(follow, {"prompt": prompt, "text": row.continuation(row.value)})


def _beginning(lead: Any) -> Any:
    """The last sentence of a text, after the user's last turn if it is in a chat."""
    if isinstance(lead, str):
        return re.split(r"[.!?]\s+|\n", lead)[-1] or lead
    asked = [turn for turn in lead[:-1] if turn["role"] == "user"]
    return [*asked[-1:], lead[-1] | {"content": _beginning(lead[-1]["content"])}]


def _room(text: str) -> int:
    return min(_STEP * (1 + len(text.encode()) * 2 // 3 // _STEP), _MOST_TOKENS)
