"""report.html: a run's metrics in one offline page."""

from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

from vestige.results.terminal import show_estimate


def write_report(summary: Mapping[str, Any], folder: Path) -> None:
    models = {name: model["metrics"] for name, model in summary["models"].items()}
    keys = dict.fromkeys(key for metrics in models.values() for key in metrics)
    rows = [["metric", *models], *([key, *(show_estimate(m.get(key)) for m in models.values())] for key in keys)]
    table = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in rows)
    page = f"<!doctype html><meta charset=utf-8><h1>{escape(summary['name'])}</h1><table>{table}</table>"
    (folder / "report.html").write_text(page, encoding="utf-8")
