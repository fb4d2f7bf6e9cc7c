"""Puts the report together."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from vestige.audit.result import AuditResult
from vestige.core.files import atomically
from vestige.evaluation.presentation import Chart
from vestige.job.schema import Job
from vestige.results import views
from vestige.results.advice import next_step
from vestige.results.folder import REPORT
from vestige.results.headlines import (
    computed_keys,
    invalid_lines,
    main_keys,
    presentations,
    run_sentence,
    seed_keys,
    sweep_sentence,
)
from vestige.results.paper.files import Paper
from vestige.results.report import figures
from vestige.results.report.answers import choose_answers, embedded
from vestige.results.report.people import among_strangers
from vestige.results.schema import RunResult, value_of
from vestige.results.summary import as_json, read_summary
from vestige.results.tables import as_csv, as_latex, as_markdown
from vestige.results.validity import reasons_against

_HERE = Path(__file__).parent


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
        return {label: (f"{self.name}.{suffix}", _as_uri(text.encode())) for label, (suffix, text) in texts.items()}


def _as_uri(content: bytes, kind: str = "text/plain") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def write_report(job: Job, result: RunResult, paper: Paper, command: Sequence[str] = ()) -> None:
    parts = _sweep_parts(job, result) if result.sweep else _run_parts(job, result, result.shown_folder)
    if seeds := result.seeds:
        parts["seeds"] = _Table("seeds", views.seeds_table(seeds, seed_keys(job, result)), views.seeds_numbers(seeds))
        parts["shown_seed"] = seeds.shown
    script = (_HERE / "answers.js").read_text(encoding="utf-8")
    page = template_at(_HERE / "page.html").render(
        name=result.name,
        provenance=result.provenance,
        invalid=invalid_lines(result),
        paper=paper,
        as_uri=_as_uri,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        advice=result.audit and next_step(job, result, command),
        **parts,
    )
    with atomically(Path(result.path, REPORT), private=True) as draft:
        draft.write_bytes(page.encode(errors="replace"))


@cache
def template_at(path: Path) -> Any:
    from jinja2 import Environment

    return Environment(autoescape=True).from_string(path.read_text(encoding="utf-8"))


def _sweep_parts(job: Job, result: RunResult) -> dict[str, Any]:
    """With the best trial in full, or else the first that ran to its end."""
    sweep, trials = result.sweep, result.trials
    assert sweep and trials
    shown = result.best or next(trial for trial in trials if trial.results)
    folder = Path(shown.results or "")
    settings = list(dict.fromkeys(key for trial in trials for key in trial.params))
    keys = [key for key in dict.fromkeys([sweep.metric, sweep.utility, *main_keys(job, result)]) if key]
    numbers: list[list[Any]] = [["trial", *settings, "status", "collapsed", *keys, "invalid"]]
    for number, trial in enumerate(trials, 1):
        values = (value_of(trial.metrics, key) for key in keys)
        invalid = "; ".join(key for key in keys if reasons_against(trial.meaningless, key))
        numbers.append([number, *map(trial.params.get, settings), trial.status, trial.collapsed, *values, invalid])
    further = [f"{label}/{key}" for label, own in presentations(job, result).items() for key in own.by_strength]
    run = _run_parts(job, read_summary(folder), folder)
    return run | {
        "headline": sweep_sentence(result),
        "sweep_pictures": [*filter(None, [figures.trade_off(result)]), *figures.strength_curves(result, further)],
        "trials": _Table("trials", views.trials_table(result), numbers),
        "failures": {number: trial.error for number, trial in enumerate(trials, 1) if trial.error},
        "shown_trial": f"Trial {trials.index(shown) + 1}: {shown.name}",
        "trial_headline": run["headline"],
    }


def _run_parts(job: Job, result: RunResult, folder: Path) -> dict[str, Any]:
    shown, pictures = presentations(job, result), []
    for label, own in shown.items():
        usual = Chart("Forgetting and utility", {key: key for key in (*own.forgetting, *own.utility)})
        for chart in [usual] if own.charts is None else own.charts:
            if picture := figures.benchmark_picture(chart, f"{label}/", result.models):
                against = (reasons_against(result.main_model.meaningless, f"{label}/{k}") for k in chart.keys.values())
                doubt = " (with invalid figures)" if any(against) else ""
                pictures.append(figures.Picture(f"{label}: {picture.title}{doubt}", picture.source))
        keys = [f"{label}/{key}" for key in (*own.forgetting, *own.utility)]
        if result.curves and (picture := figures.training_curves(f"{label}, during unlearning", keys, result.curves)):
            pictures.append(picture)
    leak_scores = {"audit": "hit"} | {label: own.leak_score for label, own in shown.items()}
    answers, total = choose_answers(folder, result.main_name, leak_scores)
    return {
        "headline": run_sentence(job, result),
        "pictures": pictures,
        "metrics": _metrics("metrics", result, main_keys(job, result)),
        "all_metrics": _metrics("all-metrics", result, computed_keys(result)),
        "not_computed": result.not_computed,
        "models": list(result.models),
        "answers": embedded(answers),
        "answers_total": total,
        **(_audit_parts(result.audit) if result.audit else {}),
    }


def _audit_parts(audit: AuditResult) -> dict[str, Any]:
    shown = {
        name: own.recovery for name, own in audit.channels.items() if own.recovery and own.status != "uninformative"
    }
    return {
        "audit": audit,
        "channels": _Table("channels", views.channels_table(audit)),
        "subjects": _Table("subjects", views.subjects_table(audit)),
        "people": among_strangers(as_json(audit)["subjects"]),
        "leaks": _Table("leaks", views.leaks_table(audit)),
        "recovery": shown and figures.bars("Recovery, by channel", {"recovery": shown}, audit.max_recovery),
    }


def _metrics(name: str, result: RunResult, keys: list[str]) -> _Table:
    numbers: list[list[Any]] = [["metric", "model", "value", "low", "high", "n", "invalid"]]
    for key in keys:
        for model, own in result.models.items():
            if key in own.metrics:
                numbers.append([key, model, *astuple(own.metrics[key]), bool(reasons_against(own.meaningless, key))])
    return _Table(name, views.metrics_table(result, keys), numbers)
