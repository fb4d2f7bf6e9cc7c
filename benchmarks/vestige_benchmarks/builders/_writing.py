"""Getting usable text out of a writer model."""

import re

from vestige import Generate
from vestige.inference import Generation
from vestige.metrics import degradation, sentences
from vestige_benchmarks._questions import user

NOTE_COLUMNS = ("patient", "patient_note", "note", "text")
NOTE_IDS = ("patient_uid", "note_id", "id", "patient_id")
_LABEL = re.compile(r"^[\W\d_]*((factual |reasoning )?(question|answer|sentence|query)\W*:)?[\s*\"]*", re.IGNORECASE)


def about(material: str, task: str, max_new_tokens: int) -> Generate:
    """The material comes first, so that all tasks on it share a prefix."""
    return Generate([user(f"{material}\n\n{task}")], max_new_tokens)


def whole_sentences(reply: Generation) -> list[str]:
    """Without a sentence that the token limit cut short."""
    found = sentences(reply.text)
    return found[:-1] if reply.at_limit and not reply.text.endswith((".", "?", "!")) else found


def first_question(reply: Generation) -> str:
    asked = (re.search(r"[^?]*\?", sentence) for sentence in sentences(reply.text))
    return next((_LABEL.sub("", match[0]) for match in asked if match), "")


def is_usable(text: str) -> bool:
    return degradation(text) <= 0.5
