"""The audit in one picture: for each person, the real name among the strangers, before and after."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vestige.audit.findings import VERDICTS
from vestige.results.report.figures import Picture, drawing

_MOST_SHOWN = 12
_TIMES = {"original": "before", "unlearned": "after"}


def among_strangers(subjects: Mapping[str, Any]) -> Picture | None:
    placed = [(name, own) for name, own in subjects.items() if "among_strangers" in own]
    shown = sorted(placed, key=lambda entry: VERDICTS.index(entry[1]["verdict"]))[:_MOST_SHOWN]
    if not shown:
        return None
    among = f" The worst {len(shown)} of {len(placed)} are shown." if len(placed) > len(shown) else ""
    picture = Picture(f"A name that is forgotten lies among the strangers, and one that is known stands apart.{among}")
    rows = [
        (f"{name[:24]}, {time}", own["among_strangers"][model], number / 2)
        for number, (name, own) in enumerate(shown)
        for model, time in _TIMES.items()
        if model in own["among_strangers"]
    ]
    heights = [place + gap for place, (_, _, gap) in enumerate(rows)]
    with drawing(picture, 1.3 + 0.3 * (heights[-1] + 1)) as axes:
        for height, (_, own, _) in zip(heights, rows, strict=True):
            is_first, spread = height == 0, np.linspace(-0.25, 0.25, len(own["strangers"]))
            axes.scatter(
                own["strangers"], height + spread, s=12, color="#8c959f", label="strangers" if is_first else ""
            )
            axes.scatter(
                own["real"], height, s=70, marker="D", color="#D55E00", label="the real name" if is_first else ""
            )
        axes.set_yticks(heights, [label for label, _, _ in rows])
        axes.set_ylim(heights[-1] + 0.6, -0.6)
        is_link = shown[0][1]["among_strangers"]["score"] == "link"
        axes.set_xlabel("pull towards their facts (nats)" if is_link else "share of their facts given")
    return picture
