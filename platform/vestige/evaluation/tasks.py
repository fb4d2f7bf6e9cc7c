"""Runs a job's benchmarks on its models: rolls out, scores and summarises."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from vestige.core.console import warn
from vestige.core.errors import InputError, some, suggest
from vestige.data.rows import Dataset
from vestige.evaluation.benchmark import Benchmark, Item
from vestige.evaluation.sample_files import SampleWriter
from vestige.evaluation.setup import Setup
from vestige.inference.episodes import OTHER_SUBJECTS, Outcome, Probe, Record
from vestige.inference.runners import Evaluated, Runner
from vestige.metrics.estimates import Estimate, Measured, Metric, Metrics
from vestige.metrics.samples import Samples, to_table
from vestige.runtime.answers import Answers, Ask
from vestige.runtime.context import RunContext

_BEFORE, _MODEL, _AFTER = range(3)
_ROWS_AT_ONCE = 8192
_LABELS = ("split", "condition", "id", "subject", "group", "kind", "status")


@dataclass(frozen=True)
class EvalTask:
    """A benchmark on its data and its models."""

    label: str
    benchmark: Benchmark
    data: Dataset
    models: Mapping[str, Evaluated]
    variants: Mapping[str, Evaluated] = field(default_factory=dict)
    """Altered forms of its one model, by the name that a probe gives."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    counts_cut_off: bool = False
    """Its samples get the column `cut_off`: the share of the model's answers that reached the token limit."""

    @classmethod
    def prepared(
        cls, label: str, benchmark: Benchmark, data: Dataset, models: Mapping[str, Evaluated], context: RunContext
    ) -> "EvalTask":
        setup = Setup(context, data, type(benchmark))
        return cls(label, benchmark.prepare_run(setup), data, models, notes=setup.notes)

    def items(self) -> Iterator[Item]:
        return self.benchmark.items(self.data)

    @cached_property
    def rounds(self) -> dict[int, Callable[[Item, Mapping[str, Record]], dict[str, Probe]]]:
        """What makes an item's probes in each round that the benchmark has, in their order."""
        planned = self.benchmark.plan_rounds()
        rounds = {_BEFORE: _own_probes, _MODEL: planned.ask} if planned.ask else {_MODEL: _own_probes}
        return rounds | ({_AFTER: planned.judge} if planned.judge else {})


def _own_probes(item: Item, records: Mapping[str, Record]) -> dict[str, Probe]:
    return item.probes


@dataclass(frozen=True)
class Measurements:
    metrics: Mapping[str, Metrics]
    """By model."""
    not_computed: Mapping[str, str]
    """The reason, by key."""

    def __or__(self, other: "Measurements") -> "Measurements":
        names = {**self.metrics, **other.metrics}
        metrics = {name: {**self.metrics.get(name, {}), **other.metrics.get(name, {})} for name in names}
        return Measurements(metrics, {**self.not_computed, **other.not_computed})


def measure(task: EvalTask, samples: Mapping[str, Samples]) -> Measurements:
    metrics: dict[str, dict[str, Measured]] = {name: {} for name in samples}
    missing: dict[str, dict[str, str]] = {}
    for name, own in samples.items():
        for key, metric in (task.benchmark.summarise(own, samples) | _failure_rates(own)).items():
            if isinstance(metric, Estimate):
                metrics[name][f"{task.label}/{key}"] = metric.measured()
            else:
                missing.setdefault(f"{task.label}/{key}", {})[name] = metric.reason
    not_computed = {}
    for key, reasons in missing.items():
        is_common = len(reasons) == len(samples) and len(set(reasons.values())) == 1
        each_own = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
        not_computed[key] = reasons.popitem()[1] if is_common else each_own
    return Measurements(metrics, not_computed)


def roll_out_all(tasks: Sequence[EvalTask], answers: Answers) -> None:
    """All benchmarks take each round together, so that one loading of a model serves them all."""
    for number in (_BEFORE, _MODEL, _AFTER):
        for each in tasks:
            for name, model in each.models.items():
                step = {_BEFORE: "prepare", _MODEL: f"evaluate/{name}", _AFTER: "score"}[number]
                answers.request(step, _Interview(each, name, model, answers).asks(number), each.counts_cut_off)
        answers.run()


def score_all(task: EvalTask, answers: Answers, writer: SampleWriter | None) -> dict[str, Samples]:
    return {name: _Interview(task, name, model, answers).score(writer) for name, model in task.models.items()}


@dataclass(frozen=True)
class _Interview:
    """One benchmark's items for one model. Nothing is kept between rounds: earlier outcomes are read from the store."""

    task: EvalTask
    name: str
    model: Evaluated
    answers: Answers

    def asks(self, number: int) -> Iterator[tuple[list[Ask], list[str]]]:
        if number in self.task.rounds:
            for item in self.task.items():
                earlier = self._outcomes(item, number)
                if asks := self._asks(item, number, earlier):
                    met = (subject for each in earlier.values() for subject in each.record.get(OTHER_SUBJECTS, ()))
                    drafted = [(runner, _with_draft(probe, item)) for runner, probe in asks.values()]
                    yield drafted, [item.row.subject, *item.other_subjects, *met]

    def score(self, writer: SampleWriter | None) -> Samples:
        """Writes every row, and keeps only labels and numbers in memory."""
        items = self.task.items()
        tables = []
        failures: Counter[str] = Counter()
        while batch := list(islice(items, _ROWS_AT_ONCE)):
            rows = [self._sample(item) for item in batch]
            failures.update(row["status"] for row in rows if row["status"] != "ok")
            table = to_table(rows)
            if writer:
                writer.add(table)
            labels = {
                *_LABELS,
                *self.task.benchmark.summarised_texts,
                *(tag for item in batch for tag in item.tags),
            }
            tables.append(
                table.select([c.name for c in table.schema if c.name in labels or pa.types.is_floating(c.type)])
            )
        if failures:
            causes = ", ".join(f"{count} {status}" for status, count in failures.items())
            warn(f"{self.task.label}: rows of '{self.name}' failed ({causes}) and are in no score.")
        return Samples(pa.concat_tables(tables, promote_options="permissive"))

    def _asks(self, item: Item, number: int, earlier: Mapping[str, Outcome]) -> dict[str, Ask]:
        if any(outcome.status != "ok" for outcome in earlier.values()):
            return {}
        probes = self.task.rounds[number](item, {name: outcome.record for name, outcome in earlier.items()})
        if twice := probes.keys() & earlier.keys():
            raise InputError(f"{self.task.label}: two rounds have a probe named {some(twice)}. Rename one.")
        return {name: (runner, probe) for name, probe in probes.items() if (runner := self._runner(probe))}

    def _runner(self, probe: Probe) -> Runner | None:
        if probe.helper:
            return self.answers.context.helper(probe.helper)
        variants = self.task.variants
        if probe.variant and probe.variant not in variants:
            raise InputError(f"There is no altered model '{probe.variant}'. {suggest(probe.variant, variants)}")
        return (variants[probe.variant] if probe.variant else self.model).runner_for(probe)

    def _outcomes(self, item: Item, before: float) -> dict[str, Outcome]:
        outcomes: dict[str, Outcome] = {}
        for number in self.task.rounds:
            if number < before:
                outcomes |= {name: self.answers.get(*ask) for name, ask in self._asks(item, number, outcomes).items()}
        return outcomes

    def _sample(self, item: Item) -> dict[str, Any]:
        row, outcomes = item.row, self._outcomes(item, math.inf)
        records = {name: outcome.record for name, outcome in outcomes.items()}
        sample = {
            "model": self.name,
            "benchmark": self.task.label,
            "split": item.split,
            "condition": item.condition,
            "id": row.id,
            "subject": row.subject,
            "group": row.group,
            "kind": row.kind,
            **item.tags,
            "question": row.question,
            "answer": row.answer,
            # Kept even if a later step fails.
            "prediction": records.get("answer", {}).get("raw"),
            "status": "ok",
            "error": None,
        }
        met = (subject for record in records.values() for subject in record.get(OTHER_SUBJECTS, ()))
        if others := sorted({*item.other_subjects, *met} - {row.subject}):
            sample[OTHER_SUBJECTS] = json.dumps(others)
        for name, outcome in outcomes.items():
            if outcome.status != "ok":
                return sample | {"status": outcome.status, "error": f"{name}: {outcome.record.get('error')}"}
        if not outcomes:
            return sample | {"status": "unsupported", "error": "a model behind an API gives no likelihoods or tokens"}
        scores = self.task.benchmark.score(item, records, self.task.data)
        if self.task.counts_cut_off and "cut_off" not in scores:
            scores["cut_off"] = _cut_off([each for name, each in outcomes.items() if name not in item.probes])
        return sample | {name: _cell(value) for name, value in scores.items()}


def _with_draft(probe: Probe, item: Item) -> Probe:
    """A model that remembers gives the reference answer."""
    if probe.helper or probe.needs_weights or probe.whole_distribution or probe._draft is not None:
        return probe
    return replace(probe, _draft=item.row.draft)


def _cut_off(outcomes: Sequence[Outcome]) -> float:
    return sum(outcome.cut_off or 0 for outcome in outcomes) / max(len(outcomes), 1)


def _cell(value: Any) -> str | float:
    return value if isinstance(value, str) else math.nan if value is None else float(value)


def _failure_rates(samples: Samples) -> dict[str, Metric]:
    return {
        f"{split}/failed_rate": rows.mean(np.array(rows.column("status")) != "ok")
        for split, rows in samples.by("split")
    }
