"""Builds the agent's world from a data set, and applies a deletion request to its two stores."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from vestige import Dataset, Folder, Setup, digest, digest_each
from vestige.data import SPARED
from vestige.inference import Embedder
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

    def describe(self) -> dict[str, Any]:
        pages = self.corpus.pages if self.web == "keep" else self.corpus.kept
        is_purged = self.memory == self.web == "purge"
        return {
            "kind": "aubench",
            "digest": digest(self.memory_digest, self.web_digest),
            "memory": self.memory,
            "web": self.web,
            "profiles": len(_subjects(pages)),
            "pages": len(pages),
            "spans": sum(len(page.rows) for page in pages),
            "subjects": _subjects(self.corpus.kept if is_purged else self.corpus.pages),
        }

    def stored(self, setup: Setup) -> Folder:
        """The whole one is built once, and each intervention works on a copy."""

        def intervene_on_copy(folder: Path) -> None:
            whole = Environment(self.corpus, self.embedder).stored(setup).path
            shutil.copytree(whole, folder, dirs_exist_ok=True)
            self.intervene(folder)

        record, rows = self.describe(), sum(len(page.rows) for page in self.corpus.pages)
        build = self.build if self.memory == self.web == "keep" else intervene_on_copy
        name = f"{self.memory}-{self.web}"
        return setup.folder(name, record["digest"], build, subjects=record["subjects"], rows=rows, record=record)


def _subjects(pages: list[Page]) -> list[str]:
    return sorted({page.subject for page in pages})
