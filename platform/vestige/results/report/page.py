"""Puts the report together."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vestige.core.files import atomically
from vestige.evaluation.presentation import Chart
from vestige.job.schema import Job
from vestige.results import views
from vestige.results.advice import next_step
from vestige.results.folder import REPORT
from vestige.results.headlines import main_keys, presentations, run_sentence, seed_keys, sweep_sentence
from vestige.results.report import figures
from vestige.results.report.answers import choose_answers, embedded
from vestige.results.report.people import among_strangers
from vestige.results.summary import AnySummary, main_model, read_summary, shown_folder
from vestige.results.tables import as_csv, as_latex, as_markdown

_HERE = Path(__file__).parent
_PARTS = ("value", "low", "high", "n")


@dataclass(frozen=True)
class _Table:
    name: str
    rows: Sequence[Sequence[str]]
    numbers: Sequence[Sequence[Any]] | None = None
    """The same with a number in each cell, for CSV."""

    @property
    def downloads(self) -> dict[str, tuple[str, str]]:
        texts = {
            "CSV": ("csv", "\ufeff" + as_csv(self.numbers or self.rows)),
            "Markdown": ("md", as_markdown(self.rows)),
            "LaTeX": ("tex", as_latex(self.rows)),
        }
        return {
            label: (f"{self.name}.{suffix}", "data:text/plain;base64," + base64.b64encode(text.encode()).decode())
            for label, (suffix, text) in texts.items()
        }


def write_report(job: Job, summary: AnySummary, folder: Path, command: Sequence[str] = ()) -> None:
    from jinja2 import Environment

    shown = shown_folder(summary)
    parts = (
        _sweep_parts(job, summary)
        if "trials" in summary
        else _run_parts(job, summary, shown if "seeds" in summary else folder)
    )
    if "seeds" in summary:
        parts["seeds"] = _Table(
            "seeds", views.seeds_table(summary, seed_keys(job, summary)), views.seeds_numbers(summary)
        )
        parts["shown_seed"] = summary["seeds"]["shown"]
    script = (_HERE / "answers.js").read_text(encoding="utf-8")
    template = Environment(autoescape=True).from_string((_HERE / "page.html").read_text(encoding="utf-8"))
    page = template.render(
        name=summary["name"],
        provenance=summary["provenance"],
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        advice="audit" in summary and next_step(job, summary, command),
        **parts,
    )
    with atomically(folder / REPORT, private=True) as draft:
        draft.write_bytes(page.encode(errors="replace"))


def _sweep_parts(job: Job, summary: AnySummary) -> dict[str, Any]:
    """With the best trial in full, or else the first that ran."""
    names, trials, best = views.trial_names(summary), summary["trials"], summary["sweep"]["best"]
    shown = next(n for n, trial in enumerate(trials) if trial["results"]) if best is None else best
    folder = Path(trials[shown]["results"])
    settings = list(dict.fromkeys(key for trial in trials for key in trial["params"]))
    keys = [
        key
        for key in dict.fromkeys([summary["sweep"]["metric"], summary["sweep"]["utility"], *main_keys(job, summary)])
        if key
    ]
    numbers = [
        ["trial", *settings, "status", "collapsed", *keys],
        *(
            [
                n,
                *map(t["params"].get, settings),
                t["status"],
                t["collapsed"],
                *(t["metrics"].get(k, {}).get("value") for k in keys),
            ]
            for n, t in enumerate(trials, 1)
        ),
    ]
    further = [f"{label}/{key}" for label, own in presentations(job, summary).items() for key in own.by_strength]
    run = _run_parts(job, read_summary(folder), folder)
    return run | {
        "headline": sweep_sentence(summary, names),
        "sweep_pictures": [*filter(None, [figures.trade_off(summary)]), *figures.strength_curves(summary, further)],
        "trials": _Table("trials", views.trials_table(summary), numbers),
        "across_methods": {
            found["title"]: list(map(_Table, ("ends", "variance"), views.across_methods_tables(found)))
            for found in summary["sweep"].get("across_methods", {}).values()
        },
        "failures": {n + 1: trial["error"] for n, trial in enumerate(trials) if trial["status"] == "failed"},
        "shown_trial": f"Trial {shown + 1}: {names[shown]}",
        "trial_headline": run["headline"],
    }


def _run_parts(job: Job, summary: AnySummary, folder: Path) -> dict[str, Any]:
    models, pictures = summary["models"], []
    every_key = list(dict.fromkeys(key for model in models.values() for key in model["metrics"]))
    shown = presentations(job, summary)
    for label, own in shown.items():
        usual = Chart("Forgetting and utility", {key: key for key in (*own.forgetting, *own.utility)})
        for chart in [usual] if own.charts is None else own.charts:
            if picture := figures.benchmark_picture(chart, f"{label}/", models):
                pictures.append(figures.Picture(f"{label}: {picture.title}", picture.source))
    for label, own in shown.items() if "curves" in summary else ():
        keys = [f"{label}/{key}" for key in (*own.forgetting, *own.utility)]
        pictures += filter(None, [figures.training_curves(f"{label}, during unlearning", keys, summary["curves"])])
    leak_scores = {"audit": "hit"} | {label: own.leak_score for label, own in shown.items()}
    answers, total = choose_answers(folder, main_model(summary), leak_scores)
    return {
        "headline": run_sentence(job, summary),
        "pictures": pictures,
        "metrics": _metrics("metrics", summary, main_keys(job, summary)),
        "all_metrics": _metrics("all-metrics", summary, every_key),
        "not_computed": summary["not_computed"],
        "models": list(models),
        "answers": embedded(answers),
        "answers_total": total,
        **(_audit_parts(summary["audit"]) if "audit" in summary else {}),
    }


def _audit_parts(audit: Mapping[str, Any]) -> dict[str, Any]:
    shown = {
        name: c["recovery"] for name, c in audit["channels"].items() if c["recovery"] and c["status"] != "uninformative"
    }
    return {
        "audit": audit,
        "channels": _Table("channels", views.channels_table(audit)),
        "subjects": _Table("subjects", views.subjects_table(audit)),
        "people": among_strangers(audit["subjects"]),
        "leaks": _Table("leaks", views.leaks_table(audit)),
        "recovery": shown and figures.bars("Recovery, by channel", {"recovery": shown}, audit["max_recovery"]),
    }


def _metrics(name: str, summary: AnySummary, keys: list[str]) -> _Table:
    numbers = [
        [key, model, *(own["metrics"][key][part] for part in _PARTS)]
        for key in keys
        for model, own in summary["models"].items()
        if key in own["metrics"]
    ]
    return _Table(name, views.metrics_table(summary, keys), [["metric", "model", *_PARTS], *numbers])
