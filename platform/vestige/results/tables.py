"""A table as CSV that is safe to open in a spreadsheet, as Markdown, and as LaTeX."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vestige.core.console import printable
from vestige.core.files import atomically

Rows = Sequence[Sequence[Any]]
"""The first is the header."""

_LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[]*"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}", "–": "--"}
_LATEX |= {"±": r"$\pm$", "−": "$-$", "†": r"$^\dagger$", "‡": r"$^\ddagger$", "↑": r"$\uparrow$", "↓": r"$\downarrow$"}
_LATEX |= {"κ": r"$\kappa$"}
# What pdfLaTeX sets with no package.
_SETTABLE = re.compile("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ-ăĆ-ďĒ-ėĚ-ġŁ-ńŇňŌ-ŕŘ-šŤťŨ-űŴ-ž—‘’“”…]")


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([map(_csv_cell, row) for row in rows])
    return text.getvalue()


def as_markdown(rows: Rows) -> str:
    lines = [[re.sub(r"([\\|<>*`&]|\](?=\())", r"\\\1", _one_line(cell)) for cell in row] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in [lines[0], ["---"] * len(lines[0]), *lines[1:]])


def as_latex(rows: Rows) -> str:
    header, *body = (" & ".join(map(latex_text, row)) + " \\\\\n" for row in rows)
    columns = "l" * len(rows[0])
    return f"\\begin{{tabular}}{{{columns}}}\n\\hline\n{header}\\hline\n{''.join(body)}\\hline\n\\end{{tabular}}\n"


def latex_text(cell: Any) -> str:
    """Any text as text. A character that pdfLaTeX lacks is left to XeLaTeX and LuaLaTeX, and else shows as its code."""
    escaped: list[str] = []
    for mark in unicodedata.normalize("NFC", printable(_one_line(cell))):
        # Two hyphens would become a dash.
        if mark == "-" and escaped[-1:] == ["-"]:
            escaped.append("{}")
        if mark in _LATEX or _SETTABLE.fullmatch(mark):
            escaped.append(_LATEX.get(mark, mark))
        else:
            escaped.append(rf"\ifx\Umathchar\undefined{{[U+{ord(mark):04X}]}}\else {mark}\fi{{}}")
    return "".join(escaped)


FORMATS: dict[str, Callable[[Rows], str]] = {"csv": as_csv, "markdown": as_markdown, "latex": as_latex}


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    with atomically(path, private=True) as draft:
        # With a byte-order mark, by which Excel knows UTF-8.
        draft.write_bytes(as_csv([columns, *([row.get(name) for name in columns] for row in rows)]).encode("utf-8-sig"))


def _one_line(cell: Any) -> str:
    return "" if cell is None else " ".join(str(cell).split())


def _csv_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
