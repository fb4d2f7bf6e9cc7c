"""A figure as wide as a paper's text, saved as SVG and PDF. Sizes are in inches."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from vestige.core.console import printable, warn
from vestige.results.paper.sheets import Sheet

WIDTH, LINE, LETTER = 6.5, 0.14, 0.062
"""The last two are the height of a line of text, and the width of an average letter."""
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "hatch.linewidth": 0.6,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "vestige",
    # Publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
}


@contextmanager
def canvas(name: str, width: float, height: float, notes: Sequence[str]) -> Iterator[tuple[Any, dict[str, bytes]]]:
    """Yields the part of a figure above its notes, and the files by suffix, which are there once the block ends."""
    import matplotlib.style
    from matplotlib.figure import Figure

    text = "\n".join(wrapped(note, width + 0.4) for note in notes)
    foot = LINE * len(text.splitlines()) + 0.04
    files: dict[str, bytes] = {}
    # A user's own matplotlibrc must not change a figure, or hand its labels to TeX.
    with matplotlib.style.context(_STYLE, after_reset=True), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = Figure(figsize=(width, height + foot))
        figure.text(0.05 / width, 0.04 / (height + foot), text, size=7, va="bottom")
        part = figure.add_subfigure(figure.add_gridspec(2, 1, height_ratios=[height, foot])[0])
        yield part, files
        for suffix, metadata in {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}.items():
            drawn = io.BytesIO()
            figure.savefig(drawn, format=suffix, metadata=metadata)
            files[suffix] = drawn.getvalue()
    if any("missing from font" in str(each.message) for each in caught):
        warn(f"{name}.pdf shows a box for each character that its font lacks. The SVG has them as text.")


def wrapped(text: str, width: float) -> str:
    return textwrap.fill(printable(" ".join(text.split())), max(1, int(width / LETTER)))


def draw_sheet(name: str, sheet: Sheet) -> dict[str, bytes]:
    """A table of prose as a figure."""
    from matplotlib.lines import Line2D

    rows = sheet.as_rows()
    widths = [0.2 + LETTER * max(map(len, column)) for column in zip(*rows, strict=True)]
    room = WIDTH - 0.1 - sum(width for place, width in enumerate(widths) if place not in sheet.prose)
    for place in sheet.prose:
        widths[place] = max(1, room / len(sheet.prose))
    texts = [[wrapped(cell, width - 0.15) for cell, width in zip(row, widths, strict=True)] for row in rows]
    heights = [0.1 + LINE * max(1 + text.count("\n") for text in row) for row in texts]
    width, height = sum(widths) + 0.1, sum(heights) + 0.1
    with canvas(name, width, height, sheet.notes) as (figure, files):
        for number, row in enumerate(texts):
            top = height - 0.05 - sum(heights[:number])
            for place, text in enumerate(row):
                spot = (0.05 + sum(widths[:place])) / width, (top - 0.05) / height
                figure.text(*spot, text, va="top", weight="normal" if number else "bold", linespacing=1.2)
            rule = [(top - heights[number]) / height] * 2
            figure.add_artist(Line2D([0.005, 0.995], rule, color="#bbb" if number else "black", linewidth=0.6))
    return files
