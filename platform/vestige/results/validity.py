"""Which figures cannot be trusted: those of an experiment that can show nothing, and those of a collapsed model."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from vestige.core.errors import some
from vestige.job.schema import Job
from vestige.metrics.estimates import Metrics
from vestige.results.schema import Invalid, Meaningless

COLLAPSE = 0.2
"""A trial has collapsed when this much more of a benchmark's answers are broken than the original's."""
ALARMS = ("/failed_rate", "/empty_rate", "/degenerate_rate", "/unparsed_rate")
"""The rates of broken answers. They mean something in any experiment."""


def find_meaningless(job: Job, metrics: Mapping[str, Metrics]) -> dict[str, Meaningless]:
    """By model. The original's flaws are every model's, and in a job without one each model has its own."""
    found: dict[str, dict[str, list[str]]] = {name: {} for name in metrics}
    for label, use in job.benchmarks.items():
        for name, own in metrics.items():
            checked = "original" if "original" in metrics else name
            who = "The original" if checked == "original" else f"The model '{checked}'"
            for flaw in use.benchmark.check_experiment(of_benchmark(label, metrics[checked]), who):
                for key in of_benchmark(label, own):
                    if not key.endswith(ALARMS) and any(fnmatchcase(key, pattern) for pattern in flaw.keys):
                        found[name].setdefault(flaw.reason, []).append(f"{label}/{key}")
    return dict(found)


def of_benchmark(label: str, metrics: Metrics) -> Metrics:
    return {key.removeprefix(f"{label}/"): each for key, each in metrics.items() if key.startswith(f"{label}/")}


def reasons_by_label(models: Iterable[Meaningless | None]) -> Invalid:
    found: dict[str, dict[str, None]] = {}
    for own in models:
        for reason, keys in (own or {}).items():
            for key in keys:
                found.setdefault(key.partition("/")[0], {})[reason] = None
    return {label: list(reasons) for label, reasons in found.items()}


def joined(parts: Mapping[int, Invalid], noun: str) -> Invalid:
    """Of several trials or seeds, by their numbers. A reason that only some of them have names those."""
    numbers: dict[tuple[str, str], list[str]] = {}
    for number, invalid in parts.items():
        for label, reasons in invalid.items():
            for reason in reasons:
                numbers.setdefault((label, reason), []).append(str(number))
    found: dict[str, list[str]] = {}
    for (label, reason), own in numbers.items():
        where = f"{noun}{'s' if len(own) > 1 else ''} {some(own, 10)}: "
        found.setdefault(label, []).append(reason if len(own) == len(parts) else where + reason)
    return found


def reasons_against(meaningless: Meaningless | None, key: str | None) -> Sequence[str]:
    return [reason for reason, keys in (meaningless or {}).items() if key in keys]


def has_collapsed(metrics: Metrics, original: Metrics) -> bool:
    """Broken output on the forget set alone can be what a method intends. Failed rows there cannot."""

    def broken(own: Metrics) -> dict[str, float]:
        shares: dict[str, float] = {}
        for key, estimate in own.items():
            prefix, _, name = key.rpartition("/")
            # Overall, or for one condition: a small group's share is noise.
            is_retained = prefix.split("/")[1:2] == ["retain"] and prefix.count("/") <= 2
            if name == "failed_rate" or (is_retained and name in ("empty_rate", "degenerate_rate", "unparsed_rate")):
                shares[prefix] = shares.get(prefix, 0) + estimate.value
        return shares

    before = broken(original)
    return any(share > min(before.get(prefix, 0) + COLLAPSE, 0.95) for prefix, share in broken(metrics).items())
