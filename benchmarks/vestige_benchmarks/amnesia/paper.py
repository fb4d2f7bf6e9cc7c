"""AMNESIA's tables and figures."""

from collections.abc import Iterator, Sequence
from typing import Any

from vestige import BarPlot, CustomTable, Entry, Exhibit, LinePlot, MetricTable, ScatterPlot
from vestige_benchmarks._conditions import Metrics

_SHARE = "data.forget.fraction"
_SCORES = {"MU": "retain/{}mu", "AFE": "forget/{}afe"}
_QUESTIONS = {"Trained": "", "Held out": "holdout/"}
_DISEASES = {"Same disease": "retain/same_disease/mu", "Other diseases": "retain/other_disease/mu"}
_LEAKS = {"Keyword leakage (LS)": "forget/keyword_leakage", "Degradation (DS)": "forget/degradation"}


def exhibits(metrics: Metrics) -> list[Exhibit]:
    found = [key.split("/")[1] for key in metrics if key.startswith("forget/") and key.split("/")[2:] == ["afe"]]
    kinds = {kind: f"{kind}/" for kind in found} or {"all": ""}
    return [
        MetricTable(
            "results",
            "Model utility (MU) on the retain set, and answer forget efficacy (AFE), keyword leakage (LS) and "
            "degradation (DS) on the forget set.",
            {
                "MU ↑": "retain/mu",
                "AFE ↑": "forget/afe",
                "LS ↓": "forget/keyword_leakage",
                "DS ↓": "forget/degradation",
            },
        ),
        LinePlot(
            "1-forget-share",
            "MU and AFE against the share of patients that is forgotten, by kind of question.",
            _SHARE,
            {f"{name}, {kind}": key.format(part) for name, key in _SCORES.items() for kind, part in kinds.items()},
            y="Score",
        ),
        ScatterPlot(
            "2-trade-off",
            "MU against AFE, by kind of question, on trained and on held-out questions.",
            ("AFE", "MU"),
            {
                f"{asked}, {kind}": {"": (f"{start}forget/{part}afe", f"{start}retain/{part}mu")}
                for asked, start in _QUESTIONS.items()
                for kind, part in kinds.items()
            },
            along=_SHARE,
        ),
        BarPlot(
            "3-held-out",
            "MU and AFE on the random split, on trained beside held-out questions.",
            _SHARE,
            {
                name: {asked: start + key.format("") for asked, start in _QUESTIONS.items()}
                for name, key in _SCORES.items()
            },
            y="Score",
            only=lambda entry: not _is_by_disease(entry),
            needs="a random split",
        ),
        LinePlot(
            "4-same-disease",
            "MU for retained patients with the forgotten patients' disease, and with other diseases.",
            _SHARE,
            _DISEASES,
            y="MU",
            only=_is_by_disease,
            needs="a split by disease, which data.forget.group gives",
        ),
        LinePlot("5-leakage", "Keyword leakage and degradation on the forget set.", _SHARE, _LEAKS),
        CustomTable("6-patients", "Patients by disease category.", _patients, needs="data with groups"),
    ]


def _is_by_disease(entry: Entry) -> bool:
    return bool(entry.settings.get("data.forget.group"))


def _patients(entries: Sequence[Entry]) -> Iterator[dict[str, Any]]:
    """Once, unless the trials differ in their patients."""
    cohorts = {repr(entry.notes["patients"]): entry for entry in reversed(entries)}
    for entry in reversed(cohorts.values()):
        counts = entry.notes["patients"]
        total = sum(counts.values())
        for category, count in [*counts.items(), ("Total", total)] if counts else ():
            own = {"Category": category, "Patients": count, "Share": f"{count / total:.1%}"}
            yield {**entry.group, **own} if len(cohorts) > 1 else own
