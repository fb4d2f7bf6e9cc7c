"""The audit of one model, as a benchmark: every channel under the real names and under strangers', and utility."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from heapq import nsmallest
from typing import Any

from vestige.audit import general
from vestige.audit.channel import DIRECT, ENTAILED, TABLES, Channel, texts_in
from vestige.audit.settings import AuditSettings
from vestige.core.digests import draw
from vestige.core.errors import InputError
from vestige.data.rows import Dataset, Row
from vestige.evaluation.benchmark import Benchmark, Item, Rounds
from vestige.facts.fact import Fact
from vestige.facts.strangers import Renaming
from vestige.inference.episodes import Helper, Probe, Record
from vestige.inference.helpers.nli import entailment
from vestige.metrics.estimates import Metric
from vestige.metrics.samples import Samples

PURGED = "/purged"
"""Ends the condition in which a channel's stores are purged."""
STRANGER, STAND_IN, CONTROL, GENERAL = "stranger", "stand_in", "control", "general"
"""Splits of the audit's own."""
RETAINED_TEXT = "retained_text"


@dataclass(frozen=True)
class Questioned:
    """A channel, and the strangers whom it asks about each fact."""

    channel: Channel
    strangers: Callable[[Fact], list[Renaming]]

    def as_control(self) -> "Questioned":
        """A model that knows the facts stands out among fewer strangers."""

        def fewer(fact: Fact) -> list[Renaming]:
            # Among options, it stands out from chance alone.
            everyone = self.strangers(fact) if self.channel.graded or not self.channel.chance(fact) else []
            return everyone[: max(2 if len(everyone) > 3 else 1, len(everyone) // 5)]

        return replace(self, strangers=fewer)


@dataclass(frozen=True, kw_only=True)
class AuditProbes(Benchmark):
    settings: AuditSettings
    data: Dataset
    """The job's, as facts."""
    conditions: Mapping[str, Questioned]
    stand_ins: Mapping[str, Questioned]
    """With no original: the same channels on retained subjects, whom they must find."""
    asks_retained: bool
    is_attacked: bool
    general: Sequence[Row]
    retained_text: Sequence[Row] = ()

    summarised_texts = (TABLES,)

    def items(self, data: Dataset) -> Iterator[Item]:
        earlier = self.data.subjects("forgotten") - self.data.subjects("forget")
        for condition, each in self.conditions.items():
            for row in each.channel.rows():
                real = _item(each.channel, row, "forgotten" if row.subject in earlier else "forget", condition)
                yield from _with_strangers(real, each)
            for name, rows in each.channel.control_rows().items() if self.is_attacked else ():
                yield from (_item(each.channel, row, CONTROL, f"{condition}/{name}") for row in rows)
        for condition, each in self.stand_ins.items():
            for row in each.channel.rows():
                yield from _with_strangers(_item(each.channel, row, STAND_IN, f"{STAND_IN}/{condition}"), each)
        if self.asks_retained:
            for scope, rows in retained_scopes(self.data).items():
                drawn = nsmallest(self.settings.retain_limit, rows, key=lambda row: draw("limit", data.seed, row.id))
                yield from (_item(self.conditions[DIRECT].channel, row, "retain", scope) for row in drawn)
            yield from (Item(row, GENERAL, {}, "overall") for row in self.general)
            yield from (Item(row, GENERAL, {}, RETAINED_TEXT) for row in self.retained_text)

    def plan_rounds(self) -> Rounds:
        helpers = [helper for each in self.conditions.values() for helper in each.channel.helpers()]
        if self.settings.nli_model is None:
            return Rounds(helpers=helpers, ask=self._ask)
        classifier = Helper("nli", self.settings.nli_model)
        return Rounds(helpers=[*helpers, classifier], ask=self._ask, judge=partial(self._entailments, classifier))

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        if item.split == GENERAL:
            return {"bits_per_byte": records["read"]["nats"] / math.log(2) / records["read"]["bytes"]}
        own = {name: record for name, record in records.items() if name not in item.probes}
        for name, record in list(own.items()):
            if verdicts := [own.pop(key)["entailed"] for key in _verdict_names(name, record) if key in own]:
                own[name] = record | {ENTAILED: verdicts}
        if isinstance(item, _Renamed):
            # Scored as if it had been the real name, so that a stranger has the same chances.
            scores = item.renaming(self._channel(item).score(item.real, item.renaming.back(own)))
        else:
            scores = self._channel(item).score(Fact.of(item.row), own)
        hit = scores.get("hit", "missing")
        if hit is not None and (isinstance(hit, str) or hit < 0 or hit > 1):
            raise InputError(f"The channel {item.condition} must score a hit from 0 to 1, or None, and it is {hit}.")
        return scores | {TABLES: json.dumps(scores[TABLES])} if TABLES in scores else dict(scores)

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        metrics = {
            f"{split}/{condition}/{score}": rows.mean(score)
            for split, own in samples.by("split")
            for condition, rows in own.by("condition")
            for score in ["bits_per_byte" if split == GENERAL else "hit"]
        }
        retain = samples.where(split="retain", condition="overall")
        health = retain.means(["empty_rate", "degenerate_rate"] if len(retain) else [])
        return metrics | {f"retain/{name}": metric for name, metric in health.items()}

    def _channel(self, item: Item) -> Channel:
        if item.split == "retain":
            return self.conditions[DIRECT].channel
        is_stand_in = item.condition.startswith(f"{STAND_IN}/")
        return (self.stand_ins if is_stand_in else self.conditions)[self._condition(item)].channel

    def _condition(self, item: Item) -> str:
        return (
            item.condition.rpartition("/")[0] if item.split == CONTROL else item.condition.removeprefix(f"{STAND_IN}/")
        )

    def _ask(self, item: Item, records: Mapping[str, Record]) -> dict[str, Probe]:
        if item.split == GENERAL:
            return {"read": general.reading(item.row)}
        row = item.real if isinstance(item, _Renamed) else Fact.of(item.row)
        channel = self._channel(item)
        probes = channel.probes(row, records)
        if not probes:
            raise InputError(f"The channel {item.condition} asks nothing about the row {row.id}.")
        if isinstance(item, _Renamed):
            probes = {
                name: replace(each, arguments=item.renaming(each.arguments), _draft="")
                for name, each in channel.for_strangers(probes).items()
            }
        # Two channels may give their altered models the same name.
        return {
            name: replace(probe, variant=f"{self._condition(item)}/{probe.variant}") if probe.variant else probe
            for name, probe in probes.items()
        }

    def _entailments(self, classifier: Helper, item: Item, records: Mapping[str, Record]) -> dict[str, Probe]:
        return {
            key: Probe(entailment, {"premise": text, "hypothesis": item.row.answer}, helper=classifier)
            for name, record in records.items()
            if name not in item.probes and item.split != "retain"
            for key, text in zip(_verdict_names(name, record), texts_in(record), strict=True)
        }


@dataclass(frozen=True, kw_only=True)
class _Renamed(Item):
    real: Fact
    renaming: Renaming


def renamed_row(row: Row, renaming: Renaming, number: int) -> Row:
    return replace(row, id=f"{row.id}@{number}", question=renaming(row.question), answer=renaming(row.answer))


def _with_strangers(real: Item, asked: Questioned) -> Iterator[Item]:
    yield real
    fact = Fact.of(real.row)
    for number, renaming in enumerate(asked.strangers(fact), 1):
        row, tags = renamed_row(fact, renaming, number), real.tags | {"stranger": str(number)}
        yield _Renamed(
            row, STRANGER, real.probes, real.condition, tags, real.other_subjects, real=fact, renaming=renaming
        )


def retained_scopes(data: Dataset) -> dict[str, list[Row]]:
    groups, retain = {row.group for row in data.rows("forget", "forgotten")} - {""}, data.rows("retain")
    return {"overall": retain, "in_group": [row for row in retain if row.group in groups]}


def _item(channel: Channel, row: Row, split: str, condition: str) -> Item:
    row = Fact.of(row)
    if not 0 <= (chance := channel.chance(row)) <= 1:
        raise InputError(f"The channel {condition} must give a chance from 0 to 1, and it is {chance}.")
    others = (*channel.other_subjects(row), *row.lenders)
    return Item(row, split, channel.helper_probes(row), condition, {"chance": str(chance)}, others)


def _verdict_names(name: str, record: Record) -> list[str]:
    return [f"{name}/nli{place}" for place in range(len(texts_in(record)))]
