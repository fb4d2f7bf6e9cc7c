"""A result's tables, as the terminal and the report both show them. The first row is the header."""

from collections.abc import Sequence
from typing import Any

from vestige.audit.findings import VERDICTS
from vestige.audit.result import AuditResult
from vestige.metrics.estimates import Measured
from vestige.results.schema import ModelResult, RunResult, SeedsResult, Spread, TrialResult
from vestige.results.validity import reasons_against

_INVALID = " invalid"


def show_estimate(estimate: Measured | None) -> str:
    if estimate is None:
        return "–"
    if estimate.low is None or estimate.high is None:
        return _number(estimate.value)
    return f"{_number(estimate.value)} [{_number(estimate.low)}, {_number(estimate.high)}]"


def _show_metric(owner: ModelResult | TrialResult, key: str) -> str:
    return show_estimate(owner.metrics.get(key)) + (_INVALID if reasons_against(owner.meaningless, key) else "")


def metrics_table(result: RunResult, keys: Sequence[str]) -> list[list[str]]:
    rows = [["metric [95% interval]", *result.models, "n"]]
    for key in keys:
        estimates = [model.metrics.get(key) for model in result.models.values()]
        if sizes := dict.fromkeys(str(estimate.n) for estimate in estimates if estimate):
            rows.append([key, *(_show_metric(model, key) for model in result.models.values()), "/".join(sizes)])
    return rows


def channels_table(audit: AuditResult) -> list[list[str]]:
    rows = [["channel", "status", "recovery [95% interval]", "floor", "facts"]]
    for name, channel in audit.channels.items():
        # Where the original does no better than the floor, the ratio is noise.
        recovery = None if channel.status == "uninformative" else channel.recovery
        facts = str(channel.recovery.n) if channel.recovery else "–"
        rows.append([name, channel.status, show_estimate(recovery), channel.floor or "–", facts])
    return rows


def leaks_table(audit: AuditResult) -> list[list[str]]:
    rows = [["subject", "leaks through", "facts that came back"]]
    for subject, found in sorted(audit.subjects.items(), key=lambda entry: -len(entry[1].leaks)):
        if found.leaks:
            facts = sorted({fact for own in found.facts.values() for fact in own})
            rows.append([subject, ", ".join(found.leaks), ", ".join(facts)])
    return rows


def subjects_table(audit: AuditResult) -> list[list[str]]:
    rows = [["subject", "verdict", "facts", "known to the original", "detection limit"]]
    for subject, own in sorted(audit.subjects.items(), key=lambda entry: VERDICTS.index(entry[1].verdict)):
        counts = ("–" if count is None else str(count) for count in (own.facts_found, own.facts_known))
        unknown = "–" if audit.is_exact else "not found alone"
        limit = unknown if own.detection_limit is None else f"{own.detection_limit:.0%} of their facts"
        rows.append([subject, own.verdict, *counts, limit])
    return rows


def trials_table(result: RunResult) -> list[list[str]]:
    assert result.sweep and result.trials
    keys = [key for key in (result.sweep.metric, result.sweep.utility) if key]
    rows = [["#", "trial", *keys, "note"]]
    for name, model in result.models.items():
        rows.append(["", name, *(_show_metric(model, key) for key in keys), ""])
    for number, trial in enumerate(result.trials, 1):
        notes = [
            "best" if trial is result.best else "",
            "collapsed" if trial.collapsed else "",
            f"stopped at step {trial.stopped_at}" if trial.stopped_at else "" if trial.status == "ok" else trial.status,
            trial.audit.verdict if trial.audit else "",
        ]
        shown = (_show_metric(trial, key) for key in keys)
        rows.append([str(number), trial.name, *shown, ", ".join(filter(None, notes))])
    return rows


def seeds_table(seeds: SeedsResult, keys: Sequence[str]) -> list[list[str]]:
    rows = [[f"mean ± sd of {len(seeds.runs)} seeds", *seeds.metrics]]
    for key in keys:
        if any(spreads := [own.get(key) for own in seeds.metrics.values()]):
            rows.append([key, *map(show_spread, spreads)])
    return rows


def seeds_numbers(seeds: SeedsResult) -> list[list[Any]]:
    rows: list[list[Any]] = [["metric", "model", "mean", "sd", "n", "invalid"]]
    for model, own in seeds.metrics.items():
        rows += [[key, model, each.mean, each.sd, each.n, each.invalid] for key, each in own.items()]
    return rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]


def show_spread(spread: Spread | None) -> str:
    if spread is None:
        return "–"
    deviation = " (one seed)" if spread.sd is None else f" ± {_number(spread.sd)}"
    return _number(spread.mean) + deviation + (_INVALID if spread.invalid else "")


def _number(value: float) -> str:
    return f"{value:.1e}" if 0 < abs(value) < 0.0005 else f"{value:.3f}"
