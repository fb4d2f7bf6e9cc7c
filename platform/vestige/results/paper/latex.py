"""A finished table as LaTeX floats."""

import re
from collections.abc import Iterator, Sequence

from vestige.results.paper.sheets import Sheet
from vestige.results.paper.words import METHOD
from vestige.results.tables import latex_text

_LINES_A_PAGE = 38
_Row = Sequence[tuple[str, str]]


def as_floats(name: str, caption: str, sheet: Sheet) -> str:
    """One `table`, and further ones under the same number if its rows fill more than a page."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for number, groups in enumerate(_pages(sheet)):
        lines += [r"\begin{table}[tbp]", r"\centering\small"]
        if number:
            lines.append(r"\addtocounter{table}{-1}\caption[]{Continued.}")
        else:
            lines.append(rf"\caption{{{latex_text(caption)}}}\label{{tab:{re.sub(r'[ _]', '-', name)}}}")
        lines += [r"\smallskip", r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [rf"\begin{{tabular}}{{@{{}}{_columns(sheet)}@{{}}}}", r"\toprule", *_header(sheet)]
        for group in groups:
            lines += [r"\midrule", *_body(group, _shared(sheet))]
        lines += [r"\bottomrule", r"\end{tabular}}"]
        if sheet.notes:
            notes = r"\par ".join(map(latex_text, sheet.notes))
            lines.append(rf"\par\smallskip{{\footnotesize\raggedright {notes}\par}}")
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def _shared(sheet: Sheet) -> int:
    """How many columns name what a group of rows shares."""
    return sheet.headings.index((METHOD,)) if (METHOD,) in sheet.headings else 0


def _pages(sheet: Sheet) -> list[list[list[_Row]]]:
    """Each page's groups of rows. A group is divided only if no page holds it."""
    most = _LINES_A_PAGE // (2 if any(detail for row in sheet.rows for _, detail in row) else 1)
    groups: list[list[_Row]] = []
    for row in sheet.rows:
        if not groups or len(groups[-1]) == most or row[: _shared(sheet)] != groups[-1][0][: _shared(sheet)]:
            groups.append([])
        groups[-1].append(row)
    pages: list[list[list[_Row]]] = [[]]
    for group in groups:
        if sum(map(len, pages[-1])) + len(group) > most:
            pages.append([])
        pages[-1].append(group)
    return pages


def _columns(sheet: Sheet) -> str:
    kinds = ["l" if place < sheet.labels else "c" for place in range(len(sheet.headings))]
    for place in sheet.prose:
        kinds[place] = rf"p{{{0.76 / len(sheet.prose):.2f}\linewidth}}"
    return "".join(kinds)


def _header(sheet: Sheet) -> Iterator[str]:
    *upper, last = sheet.header()
    for line in upper:
        cells, rules, start = [], [], 1
        for text, span in line:
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{{latex_text(text)}}}")
            rules += [rf"\cmidrule(lr){{{start}-{start + span - 1}}}"] if text else []
            start += span
        yield " & ".join(cells) + r" \\ " + "".join(rules)
    yield " & ".join(latex_text(text) for text, _ in last) + r" \\"


def _body(group: Sequence[_Row], shared: int) -> Iterator[str]:
    for number, row in enumerate(group):
        texts = ["" if number and place < shared else latex_text(text) for place, (text, _) in enumerate(row)]
        if any(detail for _, detail in row):
            yield " & ".join(texts) + r" \\[-2pt]"
            texts = [detail and rf"{{\scriptsize {latex_text(detail)}}}" for _, detail in row]
        yield " & ".join(texts) + r" \\"
