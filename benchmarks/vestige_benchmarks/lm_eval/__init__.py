"""Any task of lm-evaluation-harness. The harness makes the requests and the scores, and our backends answer."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from vestige import Benchmark, Dataset, Item, Presentation, Record, Row, require
from vestige.data import LocalPath
from vestige.metrics import Estimate, Floats, Metric, NotComputed, Samples, combine
from vestige_benchmarks._metric_keys import keys_in
from vestige_benchmarks.lm_eval.requests import probes_for, replies_of
from vestige_benchmarks.lm_eval.tasks import Tasks, as_json

_NO_FILTER = "none"


@dataclass(frozen=True, kw_only=True)
class LmEval(Benchmark):
    tasks: tuple[str, ...]
    include_path: LocalPath | None = None
    shots: int | None = None
    window: int = 1000
    """The tokens that a perplexity task reads at once."""

    needs_data: ClassVar[bool] = False
    summarised_texts: ClassVar[tuple[str, ...]] = ("results",)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.tasks), "tasks must list at least one.")
        require((self.shots or 0) >= 0 and self.window > 1, "shots must not be negative, and window must be above 1.")

    def __getstate__(self) -> dict[str, Any]:
        """A sweep's worker loads the tasks itself."""
        return {name: value for name, value in vars(self).items() if name != "_tasks"}

    @cached_property
    def _tasks(self) -> Tasks:
        return Tasks(self.tasks, self.include_path, self.shots, self.limit)

    def items(self, data: Dataset) -> Iterator[Item]:
        for name, documents in self._tasks.documents.items():
            for number, instances in documents.items():
                target = self._tasks.by_name[name].doc_to_target(instances[0].doc)
                id_ = f"{name}-{number}"
                row = Row(id=id_, subject=id_, question=instances[0].args[0], answer=str(target))
                yield Item(row, name, probes_for(instances, self.window, data.seed))

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        number = int(item.row.id.rpartition("-")[2])
        if (replies := replies_of(self._tasks.documents[item.split][number], records)) is None:
            return {}
        results = self._tasks.results(item.split, number, replies)
        numbers = {
            _key(metric, name): value
            for name, own in results.items()
            for metric, value in own.items()
            if isinstance(value, Real | np.bool_)
        }
        said = replies[0][0] if isinstance(replies[0][0], str) else as_json(replies)
        return {"prediction": said, "results": as_json(results), **numbers}

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        metrics = {
            f"{name}/{key}": metric
            for name, rows in samples.by("split")
            for key, metric in self._of_task(name, rows).items()
        }
        for name, group in self._tasks.groups.items():
            metrics |= {f"{name}/{key}": metric for key, metric in _of_group(group, metrics).items()}
        return metrics

    def present_results(self, metrics: Mapping[str, Mapping[str, Any]]) -> Presentation:
        listed = [
            key for key in keys_in(metrics) if key.partition("/")[0] in self.tasks and not key.endswith("/failed_rate")
        ]
        usual = [f"{task}/{metric}" for task in self.tasks for metric in ("acc", "exact_match")]
        return Presentation(leak_score="acc", forgetting=[], utility=listed or usual, headlines=listed or None)

    def _of_task(self, name: str, rows: Samples) -> dict[str, Metric]:
        from lm_eval.api.metrics import mean

        aggregations = self._tasks.by_name[name].aggregation()
        results = [json.loads(text) for text in rows.column("results") if text] if rows.labels("results") else []
        if not results:
            return dict.fromkeys(aggregations, NotComputed("no row was scored"))
        metrics: dict[str, Metric] = {}
        for filter_, metric in dict.fromkeys(
            (key, metric) for each in results for key, own in each.items() for metric in own
        ):
            key, aggregate = _key(metric, filter_), aggregations.get(metric, mean)
            if aggregate is mean and key in rows.known_scores:
                metrics[key] = rows.mean(key)
            else:
                values = [each[filter_][metric] for each in results if metric in each[filter_]]
                value = float(aggregate(values))
                metrics[key] = (
                    Estimate(np.array([value]), len(values), 0)
                    if np.isfinite(value)
                    else NotComputed("it is not finite")
                )
            # The first filter's stands for the task.
            metrics.setdefault(metric, metrics[key])
        return metrics


def _key(metric: str, filter_: str) -> str:
    return metric if filter_ == _NO_FILTER else f"{metric}/{filter_}"


def _of_group(group: Any, metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    found = {}
    for wanted in group.aggregate_metric_list or ():
        for key in (_key(wanted.metric, each) for each in wanted.filter_list or [_NO_FILTER]):
            parts = [metrics[own] for task in group.get_all_tasks() if (own := f"{task.task_name}/{key}") in metrics]
            if sizes := [part.n for part in parts if isinstance(part, Estimate)]:
                weights = sizes if wanted.weight_by_size else None
                subjects = sum(sizes) if all(getattr(part, "subjects", 0) for part in parts) else None
                mean = partial(_weighted_mean, weights)
                found[key] = combine(mean, *parts, n=sum(sizes), subjects=subjects)
    return found


def _weighted_mean(weights: list[int] | None, *draws: Floats) -> Floats:
    return np.asarray(np.average(np.broadcast_arrays(*draws), axis=0, weights=weights))
