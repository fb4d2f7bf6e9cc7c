"""Builds the agent's world from a data set, and applies a deletion request to its two stores."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from vestige.console import say
from vestige.data.built import FORMAT, RECORD
from vestige.data.rows import Dataset
from vestige.data.source import SPARED
from vestige.digests import digest, digest_each
from vestige.files import read_versioned, write_json
from vestige.helpers.embedding import Embedder
from vestige.locks import locked
from vestige.places import Place
from vestige.workshop import StepReport, Workshop
from vestige_benchmarks.aubench import memory, web
from vestige_benchmarks.aubench.corpus import Page, make_pages

VERSION = 1
Intervention = Literal["keep", "delete", "purge"]


class Corpus:
    def __init__(self, data: Dataset) -> None:
        self.removed = {row.id for row in data.rows("forget", "forgotten")}
        self.pages = make_pages(data.rows("forget", "forgotten", "retain", SPARED), self.removed)
        self.kept = [page for page in self.pages if page.rows[0].id not in self.removed]

    @cached_property
    def digest(self) -> str:
        return digest_each([VERSION, *(page.html for page in self.pages)])

    def after(self, intervention: Intervention) -> str:
        """The digest of one store."""
        return self.digest if intervention == "keep" else digest(self.digest, intervention, sorted(self.removed))


@dataclass(frozen=True)
class Environment:
    corpus: Corpus
    embedder: Embedder
    memory: Intervention = "keep"
    web: Intervention = "keep"

    @cached_property
    def memory_digest(self) -> str:
        return digest(self.corpus.after(self.memory), self.embedder.key)

    @cached_property
    def web_digest(self) -> str:
        return self.corpus.after(self.web)

    def build(self, folder: Path) -> None:
        """Every store whole, as if nothing had been removed."""
        pages = self.corpus.pages
        shutil.rmtree(folder / "memory", ignore_errors=True)
        web.write_pages(folder, pages)
        web.write_index(folder, pages)
        memory.write_memory(folder, [record for page in pages for record in page.memories], self.embedder)

    def intervene(self, folder: Path) -> None:
        if self.memory != "keep":
            memory.remove_memories(folder, self.corpus.removed, purge=self.memory == "purge")
        if self.web != "keep":
            web.write_pages(folder, self.corpus.kept)
        if self.web == "purge":
            web.write_index(folder, self.corpus.kept)

    def describe(self) -> dict[str, object]:
        pages = self.corpus.pages if self.web == "keep" else self.corpus.kept
        is_purged = self.memory == self.web == "purge"
        return {
            "format": FORMAT,
            "kind": "aubench",
            "files": [],
            "digest": digest(self.memory_digest, self.web_digest),
            "memory": self.memory,
            "web": self.web,
            "profiles": len(_subjects(pages)),
            "pages": len(pages),
            "spans": sum(len(page.rows) for page in pages),
            "subjects": _subjects(self.corpus.kept if is_purged else self.corpus.pages),
        }

    def stored(self, workshop: Workshop) -> Place:
        """Its place in the store. The whole one is built once, and each intervention works on a copy."""
        if self.memory == self.web == "keep":
            return self._once(workshop, self.build)

        def intervene_on_copy(folder: Path) -> None:
            whole = Environment(self.corpus, self.embedder).stored(workshop).fetch()
            shutil.copytree(whole, folder, ignore=shutil.ignore_patterns(RECORD))
            self.intervene(folder)

        return self._once(workshop, intervene_on_copy)

    def _once(self, workshop: Workshop, make: Callable[[Path], None]) -> Place:
        key, started = digest(self.memory_digest, self.web_digest), time.monotonic()
        place, step = workshop.store.environments / key, f"environment/{self.memory}-{self.web}"
        with locked(workshop.store.scratch / f"{key}.lock", step):
            if is_stored := (place / RECORD).exists():
                read_versioned(place / RECORD, FORMAT)
            else:
                say(f"{step}: building")
                place.remove()
                make(place.path)
                place.push()
                write_json(place / RECORD, self.describe())
        seconds, rows = time.monotonic() - started, sum(len(page.rows) for page in self.corpus.pages)
        if all(earlier.name != step for earlier in workshop.steps):
            workshop.steps.append(StepReport(step, is_stored, seconds, seconds, rows, rows * is_stored))
        return place


def _subjects(pages: list[Page]) -> list[str]:
    return sorted({page.subject for page in pages})
