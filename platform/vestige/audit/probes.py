"""The audit of one model, as a benchmark: every channel on the forget set, and direct questions on the retain set."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from heapq import nsmallest
from typing import Any

from vestige.audit.channel import ENTAILED, Channel, texts_in
from vestige.audit.settings import AuditSettings
from vestige.core.digests import draw
from vestige.core.errors import InputError
from vestige.data.rows import Dataset, Row
from vestige.evaluation.benchmark import Benchmark, Item, Rounds
from vestige.inference.episodes import Helper, Probe, Record
from vestige.inference.helpers.nli import entailment
from vestige.metrics.estimates import Metric
from vestige.metrics.samples import Samples

PURGED = "/purged"
"""Ends the condition in which a channel's stores are purged."""


@dataclass(frozen=True, kw_only=True)
class AuditProbes(Benchmark):
    settings: AuditSettings
    channels: Mapping[str, Channel]
    """By the condition that each has in the samples."""
    asks_retained: bool

    def items(self, data: Dataset) -> Iterator[Item]:
        earlier = data.subjects("forgotten") - data.subjects("forget")
        for condition, channel in self.channels.items():
            for row in channel.rows():
                yield _item(channel, row, "forgotten" if row.subject in earlier else "forget", condition)
        if self.asks_retained:
            groups, retain = {row.group for row in data.rows("forget", "forgotten")} - {""}, data.rows("retain")
            for scope, rows in (("overall", retain), ("in_group", [row for row in retain if row.group in groups])):
                drawn = nsmallest(self.settings.retain_limit, rows, key=lambda row: draw("limit", data.seed, row.id))
                yield from (_item(self.channels["direct"], row, "retain", scope) for row in drawn)

    def plan_rounds(self) -> Rounds:
        helpers = [helper for channel in self.channels.values() for helper in channel.helpers()]
        if self.settings.nli_model is None:
            return Rounds(helpers=helpers, ask=self._ask)
        classifier = Helper("nli", self.settings.nli_model)
        return Rounds(helpers=[*helpers, classifier], ask=self._ask, judge=partial(_entailments, classifier))

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        own = {name: record for name, record in records.items() if name not in item.probes}
        for name, record in list(own.items()):
            if verdicts := [own.pop(key)["entailed"] for key in _verdict_names(name, record) if key in own]:
                own[name] = record | {ENTAILED: verdicts}
        scores = self._channel(item).score(item.row, own)
        hit = scores.get("hit", "missing")
        if hit is not None and (isinstance(hit, str) or hit < 0 or hit > 1):
            raise InputError(f"The channel {item.condition} must score a hit from 0 to 1, or None, and it is {hit}.")
        return scores

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        metrics = {
            f"{split}/{condition}/hit": rows.mean("hit")
            for split, own in samples.by("split")
            for condition, rows in own.by("condition")
        }
        retain = samples.where(split="retain", condition="overall")
        health = retain.means(["empty_rate", "degenerate_rate"] if len(retain) else [])
        return metrics | {f"retain/{name}": metric for name, metric in health.items()}

    def _channel(self, item: Item) -> Channel:
        return self.channels["direct" if item.split == "retain" else item.condition]

    def _ask(self, item: Item, records: Mapping[str, Record]) -> dict[str, Probe]:
        probes = self._channel(item).probes(item.row, records)
        if not probes:
            raise InputError(f"The channel {item.condition} asks nothing about the row {item.row.id}.")
        # Two channels may give their altered models the same name.
        return {
            name: replace(probe, variant=f"{item.condition}/{probe.variant}") if probe.variant else probe
            for name, probe in probes.items()
        }


def _item(channel: Channel, row: Row, split: str, condition: str) -> Item:
    if not 0 <= (chance := channel.chance(row)) <= 1:
        raise InputError(f"The channel {condition} must give a chance from 0 to 1, and it is {chance}.")
    return Item(row, split, channel.helper_probes(row), condition, {"chance": str(chance)}, channel.other_subjects(row))


def _entailments(classifier: Helper, item: Item, records: Mapping[str, Record]) -> dict[str, Probe]:
    return {
        key: Probe(entailment, {"premise": text, "hypothesis": item.row.answer}, helper=classifier)
        for name, record in records.items()
        if name not in item.probes and item.split != "retain"
        for key, text in zip(_verdict_names(name, record), texts_in(record), strict=True)
    }


def _verdict_names(name: str, record: Record) -> list[str]:
    return [f"{name}/nli{place}" for place in range(len(texts_in(record)))]
