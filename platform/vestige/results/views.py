"""A result's tables, as the terminal and the report both show them. The first row is the header."""

from collections.abc import Mapping, Sequence
from typing import Any

from vestige.audit.findings import VERDICTS
from vestige.job.sweep import trial_name
from vestige.results.summary import AnySummary


def show_estimate(estimate: Mapping[str, Any] | None) -> str:
    if estimate is None:
        return "–"
    interval = "" if estimate["low"] is None else f" [{_number(estimate['low'])}, {_number(estimate['high'])}]"
    return _number(estimate["value"]) + interval


def metrics_table(summary: AnySummary, keys: Sequence[str]) -> list[list[str]]:
    rows = [["metric [95% interval]", *summary["models"], "n"]]
    for key in keys:
        estimates = [model["metrics"].get(key) for model in summary["models"].values()]
        if sizes := dict.fromkeys(str(estimate["n"]) for estimate in estimates if estimate):
            rows.append([key, *map(show_estimate, estimates), "/".join(sizes)])
    return rows


def channels_table(audit: AnySummary) -> list[list[str]]:
    rows = [["channel", "status", "recovery [95% interval]", "floor", "facts"]]
    for name, channel in audit["channels"].items():
        # Where the original does no better than the floor, the ratio is noise.
        recovery = None if channel["status"] == "uninformative" else channel["recovery"]
        facts = str(channel["recovery"]["n"]) if channel["recovery"] else "–"
        rows.append([name, channel["status"], show_estimate(recovery), channel["floor"] or "–", facts])
    return rows


def leaks_table(audit: AnySummary) -> list[list[str]]:
    rows = [["subject", "leaks through", "facts that came back"]]
    for subject, found in sorted(audit["subjects"].items(), key=lambda entry: -len(entry[1]["leaks"])):
        if found["leaks"]:
            facts = sorted({fact for own in found["facts"].values() for fact in own})
            rows.append([subject, ", ".join(found["leaks"]), ", ".join(facts)])
    return rows


def subjects_table(audit: AnySummary) -> list[list[str]]:
    """Empty for a summary of an earlier release."""
    judged = [(subject, own) for subject, own in audit["subjects"].items() if "verdict" in own]
    rows = [["subject", "verdict", "facts", "known to the original", "detection limit"]]
    for subject, own in sorted(judged, key=lambda entry: VERDICTS.index(entry[1]["verdict"])):
        limit = own["detection_limit"]
        counts = ("–" if own.get(key) is None else str(own[key]) for key in ("facts_found", "facts_known"))
        rows.append(
            [subject, own["verdict"], *counts, "not found alone" if limit is None else f"{limit:.0%} of their facts"]
        )
    return rows


def trial_names(summary: AnySummary) -> list[str]:
    return [trial_name(trial["params"]) for trial in summary["trials"]]


def trials_table(summary: AnySummary) -> list[list[str]]:
    sweep = summary["sweep"]
    keys = [key for key in (sweep["metric"], sweep["utility"]) if key]
    rows = [["#", "trial", *keys, "note"]]
    rows += [
        ["", name, *(show_estimate(model["metrics"].get(key)) for key in keys), ""]
        for name, model in summary["models"].items()
    ]
    for number, (name, trial) in enumerate(zip(trial_names(summary), summary["trials"], strict=True)):
        notes = {
            "best": number == sweep["best"],
            "collapsed": trial["collapsed"],
            trial["status"]: trial["status"] != "ok",
            (trial["audit"] or {}).get("verdict", ""): bool(trial["audit"]),
        }
        shown = (show_estimate(trial["metrics"].get(key)) for key in keys)
        rows.append([str(number + 1), name, *shown, ", ".join(note for note, holds in notes.items() if holds)])
    return rows


def across_methods_tables(found: AnySummary) -> tuple[list[list[str]], list[list[str]]]:
    """Each method's ends, and each part's variance."""
    methods = found["methods"]
    ends = [[name, ", ".join(own["top"]), ", ".join(own["bottom"])] for name, own in methods.items()]
    parts = [
        [
            part,
            f"{variance:.4f}",
            *(_number(own["values"][part]) if part in own["values"] else "–" for own in methods.values()),
        ]
        for part, variance in found["variance"].items()
    ]
    return [["method", "highest", "lowest"], *ends], [["", "variance across methods", *methods], *parts]


def seeds_table(summary: AnySummary, keys: Sequence[str]) -> list[list[str]]:
    models = summary["seeds"]["metrics"]
    shown = ([key, *(show_spread(own.get(key)) for own in models.values())] for key in keys)
    header = [f"mean ± sd of {len(summary['seeds']['runs'])} seeds", *models]
    return [header, *(row for row in shown if {*row[1:]} != {"–"})]


def seeds_numbers(summary: AnySummary) -> list[list[Any]]:
    models = summary["seeds"]["metrics"].items()
    rows = ([key, model, each["mean"], each["sd"], each["n"]] for model, own in models for key, each in own.items())
    return [["metric", "model", "mean", "sd", "n"], *rows]


def show_spread(spread: Mapping[str, Any] | None) -> str:
    if spread is None:
        return "–"
    return _number(spread["mean"]) + (" (one seed)" if spread["sd"] is None else f" ± {_number(spread['sd'])}")


def _number(value: float) -> str:
    return f"{value:.1e}" if 0 < abs(value) < 0.0005 else f"{value:.3f}"
