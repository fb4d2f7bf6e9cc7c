"""Makes each table and figure that a job's benchmarks declare."""

from collections.abc import Sequence
from dataclasses import replace

from vestige.core.errors import counted, require
from vestige.evaluation.exhibits import CustomTable, Entry, Exhibit, LinePlot, MetricTable, ScatterPlot
from vestige.job.schema import Job
from vestige.results.paper.canvas import draw_sheet
from vestige.results.paper.entries import Pivot
from vestige.results.paper.files import MainTable, Paper, Part, paper_folders
from vestige.results.paper.latex import as_floats
from vestige.results.paper.plots import draw_plot
from vestige.results.paper.sheets import make_sheet
from vestige.results.schema import RunResult
from vestige.results.tables import as_csv


def compose_paper(job: Job, result: RunResult) -> Paper:
    if not paper_folders(job):
        return Paper()
    pivot = Pivot(result)
    parts, left_out = [], {}
    main: dict[str, MainTable] = {}
    for label, use in job.benchmarks.items():
        exhibits = use.benchmark.plan_paper(pivot.metrics(label))
        names = [exhibit.name for exhibit in exhibits]
        require(len(set(names)) == len(names), f"benchmarks.{label} has two tables or figures of one name.")
        entries = pivot.entries(label, use.benchmark.method_names) if exhibits else []
        for exhibit in exhibits:
            name, chosen = f"{label}-{exhibit.name}", [entry for entry in entries if exhibit.only(entry)]
            if isinstance(exhibit, LinePlot) and chosen and not any(entry.role == "unlearned" for entry in chosen):
                left_out[name] = "It needs an unlearned model."
            elif part := chosen and _make(name, exhibit, chosen, pivot):
                parts.append(part)
                if isinstance(exhibit, MetricTable) and part.sheet:
                    main.setdefault(label, MainTable(name, part.caption, part.sheet))
            else:
                left_out[name] = f"It needs {exhibit.needs if entries else 'a trial that was evaluated in full'}."
    return Paper(parts, list(main.values()), left_out)


def _make(name: str, exhibit: Exhibit, entries: Sequence[Entry], pivot: Pivot) -> Part | None:
    notes = (
        [f"It leaves out {counted(pivot.unfinished, 'trial')} without a full evaluation."] if pivot.unfinished else []
    )
    if isinstance(exhibit, LinePlot | ScatterPlot):
        files = draw_plot(name, exhibit, entries, pivot.seeds, notes)
        return Part(name, exhibit.caption, files, None, ()) if files else None
    assert isinstance(exhibit, MetricTable | CustomTable)
    pivot.quoted.clear()
    if not (sheet := make_sheet(exhibit, entries, pivot.seeds)):
        return None
    sheet = replace(sheet, notes=[*sheet.notes, *notes])
    files = {
        # With a byte-order mark, by which Excel knows UTF-8.
        "csv": as_csv(sheet.numbers).encode("utf-8-sig", "replace"),
        "tex": as_floats(name, exhibit.caption, sheet).encode(errors="replace"),
        **(draw_sheet(name, sheet) if sheet.prose else {}),
    }
    return Part(name, exhibit.caption, files, sheet, sorted(pivot.quoted))
