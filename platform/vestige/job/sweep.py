"""The `sweep` section: the trials that a job stands for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

from vestige.core.digests import digest
from vestige.core.errors import InputError, require
from vestige.job.fields import fill, mapping
from vestige.job.schema import Job
from vestige.job.text import plain, wrap

MOST_TRIALS = 2000
_SHARED = ("sweep", "seeds", "name", "store", "tracking", "resources", "engine")

Changes = dict[str, Any]
"""Dotted keys, and their values as the job's text has them."""


@dataclass(frozen=True)
class Screen:
    limit: int
    finalists: int = 3

    def __post_init__(self) -> None:
        require(min(self.limit, self.finalists) > 0, "limit and finalists must be at least 1.")


@dataclass(frozen=True)
class Range:
    low: int | float
    high: int | float
    log: bool = False

    def __post_init__(self) -> None:
        require(self.low < self.high, "low must be below high.")
        require(not self.log or self.low > 0, "with log, low must be above 0.")


@dataclass(frozen=True)
class SweepSettings:
    budget: int | None = None
    """The number of trials of a search."""
    minimize: str | None = None
    maximize: str | None = None
    utility: str | None = None
    max_utility_loss: float | None = None
    screen: Screen | None = None
    keep: int | None = None
    concurrency: int | None = None
    scheduler: Literal["asha"] | None = None
    where_possible: bool = False
    """Leaves out the trials whose group has too few subjects for their fraction."""

    def __post_init__(self) -> None:
        require(not (self.minimize and self.maximize), "give minimize or maximize, not both.")
        require(self.max_utility_loss is None or self.max_utility_loss >= 0, "max_utility_loss must not be negative.")
        for key in ("budget", "keep", "concurrency"):
            require(getattr(self, key) is None or getattr(self, key) > 0, f"{key} must be at least 1.")
        require((self.budget or 0) <= MOST_TRIALS, f"budget may be at most {MOST_TRIALS:,}.")


@dataclass(frozen=True)
class Trial:
    params: dict[str, Any]
    job: Job

    @property
    def name(self) -> str:
        return trial_name(self.params)


def trial_name(params: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, dict):
            return ",".join(map(shown, value.values()))
        return f"{value:.3g}" if isinstance(value, float) else str(value).rpartition("/")[2]

    words = (shown(v) if k == "unlearn.method" else f"{k.rpartition('.')[2]}={shown(v)}" for k, v in params.items())
    return " ".join(words) or "as given"


class Sweep:
    def __init__(
        self, tree: dict[str, Any], make: Callable[[Changes, Changes, list[Any]], tuple[Job, Changes]]
    ) -> None:
        """`make` gets a case, a point and every method that is swept. It returns the job, and what applied to it."""
        self._tree, self._make = tree, make
        section = mapping(tree["sweep"], "sweep")
        self.settings = fill(SweepSettings, section, "sweep", siblings=["grid", "cases", "search"])
        grid, search = (
            {key: values for key, values in _by_key(section.get(name), f"sweep.{name}").items() if values is not None}
            for name in ("grid", "search")
        )
        cases = section.get("cases") or [{}]
        require(isinstance(cases, list), "sweep.cases must be a list of overrides.")
        self._cases = [_by_key(case, "Each entry of sweep.cases") for case in cases]
        require(bool(grid or search or any(self._cases)), "sweep needs a grid, cases or a search.")
        require(not (grid and search), "sweep takes a grid or a search, not both.")
        require(bool(search) == bool(self.settings.budget), "sweep.search and sweep.budget go together.")
        self.space: dict[str, Range | list[Any]] = {}
        for key, values in (grid or search).items():
            where = f"sweep.{'grid' if grid else 'search'}.{key}"
            require(
                bool(values) and isinstance(values, (list, dict) if search else list),
                f"{where} must be a list of values.",
            )
            require(not any(key in case for case in self._cases), f"{where} is set in sweep.cases too. Keep one.")
            self.space[key] = values if isinstance(values, list) else fill(Range, values, where)
        methods = self.space.get("unlearn.method")
        self._methods = [
            *(methods if isinstance(methods, list) else []),
            *(c.get("unlearn.method") for c in self._cases),
        ]
        self.trials = self._corners() if search else self._grid()
        """Every trial of a grid; of a search, some that between them have every listed value and every range's ends."""
        for trial in self.trials if self.settings.scheduler else ():
            require(
                bool(trial.job.unlearn and trial.job.unlearn.settings.evaluate_every),
                f"sweep.scheduler needs snapshots, and the trial {trial.name} has none. Set unlearn.evaluate_every.",
            )

    @property
    def keys(self) -> list[str]:
        """Those in which the trials differ."""
        return list(dict.fromkeys([*(key for case in self._cases for key in case), *self.space]))

    def without_swept(self, sections: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
        """The job's sections, less the values that the trials replace."""
        kept = {key: value for key, value in sections.items() if prefix + key not in self.keys}
        return {k: self.without_swept(v, f"{prefix}{k}.") if isinstance(v, dict) else v for k, v in kept.items()}

    @property
    def cases(self) -> int:
        return len(self._cases)

    def trial(self, case: int, point: Changes) -> Trial:
        try:
            job, applied = self._make(self._cases[case], point, self._methods)
        except InputError as error:
            raise InputError(f"In the sweep's trial {plain(self._cases[case] | point)}: {error}") from error
        return Trial(plain(applied), job)

    def as_given(self) -> dict[str, Any]:
        """The job file. Defaults stay out, since they depend on each trial's method."""
        return dict(plain(self._tree))

    def _grid(self) -> list[Trial]:
        lists = [values for values in self.space.values() if isinstance(values, list)]
        size = self.cases * math.prod(map(len, lists))
        require(size <= MOST_TRIALS, f"The sweep has {size:,} trials, and the limit is {MOST_TRIALS:,}. Use a search.")
        points = [dict(zip(self.space, values, strict=True)) for values in product(*lists)]
        trials = (self.trial(case, point) for case in range(self.cases) for point in points)
        # A setting that a method does not have makes no new trial of it.
        distinct: dict[str, Trial] = {}
        for trial in trials:
            distinct.setdefault(digest(trial.job.resolved()), trial)
        return list(distinct.values())

    def _corners(self) -> list[Trial]:
        ends = {k: v if isinstance(v, list) else wrap([v.low, v.high], Path()) for k, v in self.space.items()}
        return [
            self.trial(case, {key: values[place % len(values)] for key, values in ends.items()})
            for case in range(self.cases)
            for place in range(max(map(len, ends.values())))
        ]


@dataclass(frozen=True)
class Repeats:
    """A job or a sweep at several seeds, on the same data and forget set."""

    by_seed: Mapping[int, Job | Sweep]
    given: dict[str, Any]


def first_work(work: Job | Sweep | Repeats) -> Job | Sweep:
    return next(iter(work.by_seed.values())) if isinstance(work, Repeats) else work


def first_job(work: Job | Sweep | Repeats) -> Job:
    """The name, the store, the tracking and the resources of a sweep are those of any of its jobs."""
    first = first_work(work)
    return first.trials[0].job if isinstance(first, Sweep) else first


def screened(job: Job, limit: int) -> Job:
    """The job on a subset. An audit asks about every forgotten fact, so only its retain set is cut."""
    benchmarks = {
        label: replace(use, benchmark=replace(use.benchmark, limit=min(limit, use.benchmark.limit or limit)))
        for label, use in job.benchmarks.items()
    }
    audit = job.audit
    if audit:
        audit = replace(audit, settings=replace(audit.settings, retain_limit=min(limit, audit.settings.retain_limit)))
    return replace(job, benchmarks=benchmarks, audit=audit)


def _by_key(section: Mapping[str, Any] | None, where: str) -> Changes:
    changes = {} if section is None else mapping(section, where)
    for key in changes:
        require(
            key.partition(".")[0] not in _SHARED, f"{where}: '{key}' is the same for all trials, and cannot be swept."
        )
    return changes
