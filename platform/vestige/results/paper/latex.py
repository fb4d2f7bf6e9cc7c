"""A finished table as LaTeX floats."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from math import ceil

from vestige.results.paper.sheets import Sheet
from vestige.results.paper.words import group_title
from vestige.results.tables import latex_text

_LINES_A_PAGE = 40
_Row = Sequence[tuple[str, str]]


def as_floats(name: str, caption: str, sheet: Sheet) -> str:
    """One `table`, and further ones under the same number if its rows fill more than a page."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for number, groups in enumerate(_pages(sheet)):
        lines += [r"\begin{table}[tbp]", r"\centering\small\setlength{\tabcolsep}{4pt}"]
        if number:
            lines.append(r"\addtocounter{table}{-1}\caption[]{Continued.}")
        else:
            lines.append(rf"\caption{{{latex_text(caption)}}}\label{{tab:{re.sub(r'[ _]', '-', name)}}}")
        lines += [r"\smallskip", r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [rf"\begin{{tabular}}{{@{{}}{_columns(sheet)}@{{}}}}", r"\toprule", *_header(sheet)]
        for group in groups:
            lines += [r"\midrule", *_body(group, sheet)]
        lines += [r"\bottomrule", r"\end{tabular}}"]
        if sheet.notes:
            notes = r"\par ".join(map(latex_text, sheet.notes))
            lines.append(rf"\par\smallskip{{\footnotesize\raggedright {notes}\par}}")
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def _pages(sheet: Sheet) -> list[list[list[_Row]]]:
    """Each page's groups of rows. A group is divided only if no page holds it, and then evenly."""
    most = _LINES_A_PAGE // (2 if any(detail for row in sheet.rows for _, detail in row) else 1)
    pages: list[list[list[_Row]]] = [[]]
    for _, alike in groupby(sheet.rows, lambda row: row[: sheet.shared]):
        rows = list(alike)
        size = ceil(len(rows) / ceil(len(rows) / most))
        for group in (rows[start : start + size] for start in range(0, len(rows), size)):
            if pages[-1] and sum(len(each) + 1 for each in pages[-1]) + len(group) > most:
                pages.append([])
            pages[-1].append(group)
    return pages


def _columns(sheet: Sheet) -> str:
    kinds = ["l" if place < sheet.labels else "c" for place in range(len(sheet.headings))]
    for place in sheet.prose:
        kinds[place] = rf"p{{{0.8 / len(sheet.prose):.2f}\linewidth}}"
    return "".join(kinds[sheet.shared :])


def _header(sheet: Sheet) -> Iterator[str]:
    *upper, last = replace(sheet, headings=sheet.headings[sheet.shared :]).header()
    for line in upper:
        cells, rules, start = [], [], 1
        for text, span in line:
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{{latex_text(text)}}}")
            rules += [rf"\cmidrule(lr){{{start}-{start + span - 1}}}"] if text else []
            start += span
        yield " & ".join(cells) + r" \\ " + "".join(rules)
    yield " & ".join(latex_text(text) for text, _ in last) + r" \\"


def _body(group: Sequence[_Row], sheet: Sheet) -> Iterator[str]:
    """What the rows share stands above them, which keeps the table narrow."""
    if sheet.shared:
        shared = {sheet.headings[place][-1]: group[0][place][0] for place in range(sheet.shared)}
        span = len(sheet.headings) - sheet.shared
        yield rf"\multicolumn{{{span}}}{{@{{}}l}}{{\textit{{{latex_text(group_title(shared))}}}}} \\[1pt]"
    for row in (row[sheet.shared :] for row in group):
        texts = [latex_text(text) for text, _ in row]
        if any(detail for _, detail in row):
            yield " & ".join(texts) + r" \\[-2pt]"
            texts = [detail and rf"{{\scriptsize {latex_text(detail)}}}" for _, detail in row]
        yield " & ".join(texts) + r" \\"
