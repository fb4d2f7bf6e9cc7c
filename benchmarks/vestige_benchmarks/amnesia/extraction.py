"""Finds candidate phrases in clinical text: with a scispaCy model, or with rules and term lists."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.metadata import distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Protocol

import regex

from vestige import Episode, Probe, Record, Row, digest, require, stored_as
from vestige.data import as_seen
from vestige.inference import Responder
from vestige_benchmarks.amnesia.keywords import Phrases
from vestige_benchmarks.amnesia.terms import BREAKS, terms_for

_SCISPACY_MODELS = ("en_core_sci_lg", "en_core_sci_md", "en_core_sci_sm")
_TOKEN = regex.compile(r"[\p{L}\p{N}]+(?:[-'][\p{L}\p{N}]+)*|\S")
_DEFINITION = regex.compile(r"((?:[\p{L}\p{N}-]+ ){1,8})\(\s*(\p{L}[\p{L}\p{N}-]{1,9})\s*\)")


class Extractor(Protocol):
    @property
    def name(self) -> str: ...

    def probes(self, row: Row) -> dict[str, Probe]: ...

    def phrases(self, row: Row, records: Mapping[str, Record]) -> dict[str, Phrases]:
        """By source: `note`, `question` and `answer`."""


def choose_extractor(wanted: str) -> Extractor:
    if wanted == "auto":
        wanted = next((name for name in _SCISPACY_MODELS if _is_installed(name) and find_spec("spacy")), "builtin")
    if wanted == "builtin":
        return Rules()
    require(
        bool(find_spec("spacy")) and (_is_installed(wanted) or Path(wanted, "meta.json").exists()),
        f"keyword_model: '{wanted}' is not installed. Install Vestige's `keywords` extra, and then the model from "
        "the list at https://allenai.github.io/scispacy with pip. Or set keyword_model to builtin.",
    )
    return Spacy(wanted if _is_installed(wanted) else str(Path(wanted).absolute()))


def _is_installed(name: str) -> bool:
    return name.isidentifier() and any(distributions(name=name))


def _digest_folder(folder: Path) -> str:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return digest({str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths})


def _sources(row: Row) -> dict[str, str]:
    return {"note": as_seen(row.context), "question": as_seen(row.question), "answer": as_seen(row.answer)}


class Rules:
    name = "builtin"

    def probes(self, row: Row) -> dict[str, Probe]:
        return {}

    def phrases(self, row: Row, records: Mapping[str, Record]) -> dict[str, Phrases]:
        return {source: find_phrases(text, row.group) for source, text in _sources(row).items()}


@lru_cache(maxsize=2**14)
def find_phrases(text: str, category: str) -> Phrases:
    """Runs of words between punctuation and function words, the listed terms in them, and defined abbreviations."""
    runs: list[list[str]] = [[]]
    for token in _TOKEN.findall(text.lower()):
        if token in BREAKS or not any(map(str.isalpha, token)):
            runs.append([])
        else:
            runs[-1].append(token)
    chunks = [" ".join(run) for run in runs if run]
    found = [*chunks, *terms_for(category).found_in(text)]
    return {phrase: phrase for phrase in found} | _abbreviations(text)


def _abbreviations(text: str) -> dict[str, str]:
    """`long form (LF)`, where the short form's letters occur in order (after Schwartz and Hearst)."""
    found: dict[str, str] = {}
    for before, short in _DEFINITION.findall(text):
        letters = ".*".join(regex.escape(letter) for letter in short.lower() if letter.isalnum())
        words = before.lower().split()
        tails = (" ".join(words[start:]) for start in reversed(range(len(words))))
        if short != short.lower() and (long := next((tail for tail in tails if regex.match(letters, tail)), None)):
            found |= {short.lower(): long, long: long}
    return found


@stored_as("vestige_benchmarks.amnesia.extraction:parse")
def parse(text: str) -> Episode:
    return {"phrases": (yield text)}


@dataclass(frozen=True)
class Spacy(Responder):
    """A stored step of its own, since a large model takes minutes over a cohort."""

    name: str
    backend: ClassVar[str] = "spacy"

    @property
    def identity(self) -> str:
        model = [self.name, version(self.name)] if _is_installed(self.name) else _digest_folder(Path(self.name))
        return digest(self.backend, model)

    def probes(self, row: Row) -> dict[str, Probe]:
        return {
            f"phrases/{source}": Probe(parse, {"text": text}, helper=self) for source, text in _sources(row).items()
        }

    def phrases(self, row: Row, records: Mapping[str, Record]) -> dict[str, Phrases]:
        return {source: {p: p for p in records[f"phrases/{source}"]["phrases"]} for source in _sources(row)}

    def open(self, on_gpu: bool, batch_size: int | None) -> Any:
        import spacy

        return partial(_entities_and_chunks, spacy.load(self.name))


def _entities_and_chunks(pipeline: Any, texts: Sequence[str]) -> list[list[str]]:
    return [
        sorted(
            {span.text.lower().strip() for span in [*doc.ents, *(doc.noun_chunks if doc.has_annotation("DEP") else ())]}
        )
        for doc in pipeline.pipe(texts)
    ]
