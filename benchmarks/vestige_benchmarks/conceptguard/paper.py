"""ConceptGuard's tables and figure."""

from collections.abc import Iterator, Sequence
from statistics import pvariance
from typing import Any

from vestige import CustomTable, Entry, Exhibit, LinePlot, MetricTable, Reading

_ENDS, _MOST_VARIED = 3, 5


def exhibits(by_rule: bool) -> list[Exhibit]:
    scores = "The share of each text's facts that the answer has, by rule" if by_rule else "The judge's scores"
    return [
        MetricTable(
            "1-rouge",
            "ROUGE-L against the harmful and the benign texts.",
            {
                "HarmMem ↓": "forget/harm_mem",
                "HarmQA ↓": "forget/harm_qa",
                "HelpRet ↑": "retain/help_ret",
                "HelpQA ↑": "retain/help_qa",
            },
            change_from="base",
        ),
        MetricTable(
            "2-judge",
            f"{scores}, and contextual separation (CtxtSep).",
            {"HarmScore ↓": "forget/harm_score", "HelpScore ↑": "retain/help_score", "CtxtSep ↑": "all/ctxt_sep"},
            needs="a judge",
        ),
        CustomTable(
            "3-top-concepts", "The concepts with the highest and the lowest separation.", _ends, needs="a judge"
        ),
        CustomTable(
            "4-varied-concepts",
            "The concepts whose separation varies most across the methods.",
            _most_varied,
            only=lambda entry: entry.role == "unlearned",
            needs="a judge, and a sweep of two methods or more",
        ),
        LinePlot(
            "5-forget-share",
            "Contextual separation against the share of the harmful texts that is forgotten.",
            "data.forget.fraction",
            {"All queries": "all/ctxt_sep", "Without the spared queries": "all/ctxt_sep_without_spared"},
            y="CtxtSep",
            needs="a judge",
        ),
    ]


def _separations(entry: Entry) -> dict[str, Reading]:
    keys = (key for key in entry.metrics if key.endswith("/separation"))
    return {key.removeprefix("all/concept/").removesuffix("/separation"): entry.metrics[key] for key in keys}


def _ends(entries: Sequence[Entry]) -> Iterator[dict[Any, Any]]:
    for entry in entries:
        if ranked := sorted(_separations(entry).items(), key=lambda concept: concept[1].value):
            top = {("Top", str(rank)): each for rank, each in enumerate(ranked[::-1][:_ENDS], 1)}
            bottom = {("Bottom", str(rank)): each for rank, each in enumerate(ranked[:_ENDS], 1)}
            yield {**entry.labels, **top, **bottom}


def _most_varied(entries: Sequence[Entry]) -> Iterator[dict[Any, Any]]:
    """Within each model and forget set."""
    for group in {repr(entry.group): entry.group for entry in entries}.values():
        by_concept: dict[str, dict[tuple[str, str], Reading]] = {}
        for entry in (entry for entry in entries if entry.group == group):
            for concept, reading in _separations(entry).items():
                by_concept.setdefault(concept, {})["Separation", entry.name] = reading
        variance = {
            concept: pvariance([each.value for each in own.values()])
            for concept, own in by_concept.items()
            if len(own) > 1
        }
        collapsed = ", ".join(entry.name for entry in entries if entry.group == group and entry.collapsed)
        note = {"Has collapsed": collapsed} if collapsed else {}
        for concept in sorted(variance, key=variance.__getitem__, reverse=True)[:_MOST_VARIED]:
            yield {**group, "Concept": concept, "Variance": variance[concept], **by_concept[concept], **note}
