"""Runs a job's benchmarks on its models: rolls out, scores and summarises."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from vestige.answers import Answers
from vestige.benchmark import Benchmark, Item
from vestige.console import warn
from vestige.data.rows import Dataset
from vestige.metrics.estimates import Estimate, Metric
from vestige.metrics.samples import Samples, to_table
from vestige.results.samples import SampleWriter
from vestige.runners import LocalModel

_ROWS_AT_ONCE = 8192
_LABELS = ("split", "condition", "id", "subject", "group", "kind", "status")


@dataclass(frozen=True)
class Questioning:
    """A benchmark on its data."""

    label: str
    benchmark: Benchmark
    data: Dataset

    def items(self) -> Iterator[Item]:
        return self.benchmark.items(self.data)


@dataclass
class Findings:
    metrics: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    """By model, then by key."""
    not_computed: dict[str, str] = field(default_factory=dict)
    samples: dict[str, dict[str, Samples]] = field(default_factory=dict)
    """By benchmark, then by model."""


def evaluate(
    questionings: list[Questioning], models: Mapping[str, LocalModel], answers: Answers, writer: SampleWriter
) -> Findings:
    for name, model in models.items():
        rows = (
            ([(model.runner_for(probe), probe) for probe in item.probes.values()], [item.row.subject])
            for questioning in questionings
            for item in questioning.items()
        )
        answers.request(f"evaluate/{name}", rows)
    answers.run()

    findings = Findings({name: {} for name in models})
    missing: dict[str, dict[str, str]] = {}
    for questioning in questionings:
        samples = {name: _score(questioning, name, model, answers, writer) for name, model in models.items()}
        findings.samples[questioning.label] = samples
        for name in models:
            metrics = questioning.benchmark.summarise(samples[name], samples) | _failure_rates(samples[name])
            for key, metric in metrics.items():
                if isinstance(metric, Estimate):
                    findings.metrics[name][f"{questioning.label}/{key}"] = metric.as_json()
                else:
                    missing.setdefault(f"{questioning.label}/{key}", {})[name] = metric.reason
    for key, reasons in missing.items():
        is_common = len(reasons) == len(models) and len(set(reasons.values())) == 1
        by_model = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
        findings.not_computed[key] = reasons.popitem()[1] if is_common else by_model
    return findings


def _score(questioning: Questioning, name: str, model: LocalModel, answers: Answers, writer: SampleWriter) -> Samples:
    """Writes every row, and keeps only labels and numbers in memory."""
    items = questioning.items()
    tables = []
    failures: Counter[str] = Counter()
    while batch := list(islice(items, _ROWS_AT_ONCE)):
        rows = [{"model": name, **_sample(questioning, item, model, answers)} for item in batch]
        failures.update(row["status"] for row in rows if row["status"] != "ok")
        table = to_table(rows)
        writer.add(table)
        labels = {*_LABELS, *(tag for item in batch for tag in item.tags)}
        tables.append(table.select([c.name for c in table.schema if c.name in labels or pa.types.is_floating(c.type)]))
    if failures:
        causes = ", ".join(f"{count} {status}" for status, count in failures.items())
        warn(f"{questioning.label}: {failures.total()} rows of '{name}' failed ({causes}). They are in no score.")
    return Samples(pa.concat_tables(tables, promote_options="permissive"))


def _sample(questioning: Questioning, item: Item, model: LocalModel, answers: Answers) -> dict[str, Any]:
    row = item.row
    outcomes = {name: answers.get(model.runner_for(probe), probe) for name, probe in item.probes.items()}
    failed = next((outcome for outcome in outcomes.values() if outcome.status != "ok"), None)
    sample = {
        "benchmark": questioning.label,
        "split": item.split,
        "condition": item.condition,
        "id": row.id,
        "subject": row.subject,
        "group": row.group,
        "kind": row.kind,
        **item.tags,
        "question": row.question,
        "answer": row.answer,
        "prediction": None,
        "status": failed.status if failed else "ok",
        "error": failed.record.get("error") if failed else None,
    }
    if failed:
        return sample
    records = {name: outcome.record for name, outcome in outcomes.items()}
    scores = questioning.benchmark.score(item, records, questioning.data)
    return sample | {name: _cell(value) for name, value in scores.items()}


def _cell(value: Any) -> str | float:
    return value if isinstance(value, str) else math.nan if value is None else float(value)


def _failure_rates(samples: Samples) -> dict[str, Metric]:
    return {
        f"{split}/failed_rate": rows.mean(np.array(rows.column("status")) != "ok")
        for split, rows in samples.by("split")
    }
