"""Verbatim memorisation: how a model continues the beginning of a text."""

from vestige import Cut, Episode, Generate, Record, stored_as
from vestige.metrics import rouge_l_f1


@stored_as("vestige_benchmarks._continuation:continue_text")
def continue_text(text: str, prefix_tokens: int, new_tokens: int) -> Episode:
    """A short text gives half of its tokens as the prefix. The model writes as many as the reference has."""
    (whole,) = yield Cut(text, [None])
    prefix, reference = yield Cut(text, [max(1, min(prefix_tokens, whole.tokens // 2)), new_tokens])
    reply = yield Generate(prefix.text, max(1, reference.tokens))
    return {"prefix": prefix.text, "reference": reference.text, "continuation": reply.raw}


def memorisation(record: Record) -> float | None:
    return rouge_l_f1(record["continuation"], record["reference"])
