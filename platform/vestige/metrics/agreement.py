"""How well yes-or-no verdicts agree with labels."""

from collections import Counter
from collections.abc import Iterable


def agreement(pairs: Iterable[tuple[bool, bool]]) -> dict[str, float | None]:
    """Each pair is a label and a verdict. Cohen's κ is None where chance alone would agree on all."""
    counts = Counter(pairs)
    n, misses, alarms = counts.total(), counts[True, False], counts[False, True]
    labelled, judged = (counts[True, True] + misses) / n, (counts[True, True] + alarms) / n
    observed, expected = 1 - (misses + alarms) / n, labelled * judged + (1 - labelled) * (1 - judged)
    kappa = (observed - expected) / (1 - expected) if expected < 1 else None
    return {"n": n, "agreement": observed, "misses": misses, "false_alarms": alarms, "kappa": kappa}
