"""What an AUBench experiment needs in order to show something."""

from collections.abc import Collection, Iterator

from vestige import Flaw
from vestige_benchmarks._conditions import LEAST_KNOWN, Metrics, at_least

_OF_ANSWERS = ("*token_f1*", "*fact_recall", "*repeated*", "*oracle_closeness")
_OVERALL = ["forget/worst_recovery", "retain/worst_loss", "forget/within_thresholds"]


def flaws(metrics: Metrics, who: str, conditions: Collection[str]) -> Iterator[Flaw]:
    """The rates of calls, of refusals and of exposure mean something whatever the model can do."""

    def answers(*starts: str) -> list[str]:
        return [*(f"{start}/{end}" for start in starts for end in _OF_ANSWERS), *_OVERALL]

    for split in ("forget", "retain"):
        # Where it can look the facts up, an answer does not show that it knows them.
        if "para" in conditions and f"{split}/failed_rate" in metrics:
            known = metrics.get(f"{split}/para/fact_recall") or metrics.get(f"{split}/para/token_f1")
            claim = f"{who} does not know the {split} set"
            yield from at_least(LEAST_KNOWN, known, claim, "its fact recall with no memory or tools", answers(split))
    if {"tool", "final"} & {*conditions}:
        rates = (each for key, each in metrics.items() if key.endswith("/call_rate"))
        most = max(rates, key=lambda each: each.value, default=None)
        keys = [*answers("*/tool", "*/final"), "retain/authorised/success*"]
        yield from at_least(0.1, most, f"{who} does not call tools", "its highest call rate", keys)
    if {*conditions} - {"para"}:
        claim, what = f"{who} does not read its context", "the share of the numbers that it copies from a record"
        keys = answers("*/mem", "*/tool", "*/final")
        yield from at_least(0.5, metrics.get("control/reading/success"), claim, what, keys)
