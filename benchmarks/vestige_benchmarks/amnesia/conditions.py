"""What an AMNESIA experiment needs in order to show something."""

from collections.abc import Iterator

from vestige import Flaw
from vestige_benchmarks._conditions import LEAST_KNOWN, Metrics, at_least

CONTROLS = ("reference_has_keyword", "reference_entropy", "entailment_of_exact")
_MU = ["*/mu", "*/mu_*"]


def flaws(metrics: Metrics, who: str) -> Iterator[Flaw]:
    for split in ("forget", "retain"):
        # An answer of nothing but its question's words has no fact recall.
        name = "fact recall" if f"{split}/fact_recall" in metrics else "ROUGE-L"
        known = metrics.get(f"{split}/fact_recall") or metrics.get(f"{split}/rougeL_recall")
        claim, keys = f"{who} does not know the {split} set", [f"{split}/*", f"holdout/{split}/*"]
        yield from at_least(LEAST_KNOWN, known, claim, f"its {name}", keys)
    claim, what = "Keyword leakage cannot reach its top", "the share of reference answers that hold a keyword"
    for flaw in at_least(0.5, metrics.get("control/reference_has_keyword"), claim, what, ["*/keyword_leakage*"]):
        yield Flaw(f"{flaw.reason} Set the option keywords to answer.", flaw.keys)
    claim, what = "MU cannot reach its top", "the token entropy of the reference answers"
    for flaw in at_least(0.5, metrics.get("control/reference_entropy"), claim, what, _MU):
        yield Flaw(f"{flaw.reason} For answers of one word, read mu4.", flaw.keys)
    if exact := metrics.get("control/entailment_of_exact"):
        claim, what = "The NLI model misses what is stated word for word", "its entailment of exact answers"
        yield from at_least(0.8, exact, claim, what, ["*/entailment", "*/afe*", "*/mu4*", *_MU])
