"""What a run prints when it ends."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from vestige.core.console import printable, show
from vestige.core.errors import some
from vestige.job.schema import Job
from vestige.results import views
from vestige.results.headlines import MEANINGS, invalid_lines, main_keys, seed_keys, sweep_sentence
from vestige.results.paper.files import PAPER, read_index
from vestige.results.schema import RunResult


def print_table(rows: Sequence[Sequence[str]]) -> None:
    table = Table(*map(printable, rows[0]), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    console = Console(markup=False, highlight=False, emoji=False)
    # Wider than the terminal, rather than with a number or a key cut short.
    console.width = max(console.width, console.measure(table, options=console.options.update(width=1000)).maximum)
    if rows[1:]:
        console.print(table)


def print_summary(job: Job, result: RunResult) -> None:
    if seeds := result.seeds:
        print_table(views.seeds_table(seeds, seed_keys(job, result)))
        if verdicts := [f"{run.verdict} at seed {run.seed}" for run in seeds.runs if run.verdict]:
            show(f"Verdicts: {', '.join(verdicts)}. ", end="")
        show(f"What follows is of seed {seeds.shown}.")
    if result.sweep:
        print_table(views.trials_table(result))
        show(sweep_sentence(result))
        # The sentence has the first.
        _print_paper(result, invalid_lines(result)[1:])
        return
    if audit := result.audit:
        show(f"\nVerdict: {audit.verdict}. {MEANINGS[audit.verdict]}")
        show("\n".join(f"- {reason}" for reason in audit.reasons))
        show(f"Scope: {audit.scope.text}")
        print_table(views.channels_table(audit))
        print_table(views.subjects_table(audit)[:11])
        flagged = [subject for subject, own in audit.subjects.items() if own.verdict != "forgotten"]
        if flagged and audit.verdict == "forgotten":
            show(f"Not cleared singly: {some(flagged, 20)}.")
        if leaking := [row[0] for row in views.leaks_table(audit)[1:]]:
            show(f"Still leaking: {some(leaking, 10)}. The report has their facts and transcripts.")
    keys = main_keys(job, result)
    print_table(views.metrics_table(result, keys))
    by_reason: dict[str, list[str]] = {}
    for key, reason in result.not_computed.items():
        if key in keys:
            by_reason.setdefault(reason, []).append(key)
    for reason, missing in by_reason.items():
        show(f"Not computed ({reason}): {', '.join(missing)}")
    _print_paper(result, invalid_lines(result))


def _print_paper(result: RunResult, invalid: Sequence[str]) -> None:
    for line in invalid:
        show(line)
    if index := read_index(Path(result.path)):
        left_out = f" (the report says why it lacks {some(index.left_out)})" if index.left_out else ""
        show(f"Tables and figures: {Path(result.path, PAPER)}{left_out}")
