"""The agent's long-term memory: Mem0, over a local Qdrant store and our own embedder."""

import logging
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar
from unittest.mock import patch

from vestige import Episode, Folder, require_extra, stored_as
from vestige.inference import OTHER_SUBJECTS, Embedder, Responder
from vestige_benchmarks.aubench.corpus import MemoryRecord

_BATCH = 64
_OWNER = {"user_id": "agent"}
_FOLDER, _HISTORY = "memory", "history.db"


@stored_as("vestige_benchmarks.aubench.memory:recall")
def recall(query: str, top_k: int) -> Episode:
    """An episode on a `MemoryReader`."""
    records = yield query, top_k
    return {"records": records, OTHER_SUBJECTS: sorted({record["subject"] for record in records})}


def require_mem0() -> None:
    require_extra("agents", "mem0", "An agent's memory")


def write_memory(folder: Path, records: Sequence[MemoryRecord], embedder: Embedder) -> None:
    vectors = _Vectors(embedder.open(False, _BATCH))
    vectors.prepare([record.text for record in records])
    with _opened(folder, len(vectors.embed(records[0].text))) as memory:
        memory.embedding_model = vectors
        for record in records:
            origin = {"record": record.id, "subject": record.subject, "facts": record.facts, "derived": record.derived}
            memory.add(record.text, **_OWNER, metadata=origin, infer=False)


def remove_memories(folder: Path, facts: Collection[str], purge: bool) -> None:
    """Deletes the facts' own records, as Mem0 does. A purge also takes what derives from them, and every trace."""
    with _opened(folder) as memory:
        client, collection = memory.vector_store.client, memory.collection_name
        points, _ = client.scroll(collection, limit=client.count(collection).count + 1)
        doomed = [
            str(point.id)
            for point in points
            if any(fact in facts for fact in point.payload["facts"]) and (purge or not point.payload["derived"])
        ]
        for memory_id in doomed:
            memory.delete(memory_id)
    if purge:
        # Mem0 keeps a deleted text in its history, and SQLite keeps a deleted row in its free pages.
        with closing(sqlite3.connect(folder / _FOLDER / _HISTORY)) as history, history:
            history.executemany("DELETE FROM history WHERE memory_id = ?", [(each,) for each in doomed])
        for path in [folder / _FOLDER / _HISTORY, *(folder / _FOLDER).rglob("*.sqlite")]:
            with closing(sqlite3.connect(path)) as database:
                database.execute("VACUUM")


@dataclass(frozen=True)
class MemoryReader(Responder):
    """Retrieval is a step of its own, whose results all checkpoints share."""

    environment: Folder
    memory_digest: str
    embedder: Embedder

    backend: ClassVar[str] = "mem0"

    @property
    def identity(self) -> str:
        return self.memory_digest

    def open(self, on_gpu: bool, batch_size: int | None) -> Any:
        # Qdrant lets one client have a folder. It reads all of it at the start, so a fleeting copy will do.
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(self.environment.path / _FOLDER / "vectors", Path(copy, _FOLDER, "vectors"))
            memory = _open(Path(copy))
        memory.embedding_model = _Vectors(self.embedder.open(on_gpu, _BATCH))
        return partial(_search, memory)


def _search(memory: Any, requests: Sequence[tuple[str, int]]) -> list[list[dict[str, Any]]]:
    memory.embedding_model.prepare([query.strip() for query, _ in requests])
    replies = []
    for query, top_k in requests:
        # Mem0 orders ties by its random ids, so some more are asked for and ordered here.
        found = memory.search(query, filters=_OWNER, top_k=top_k + 16)["results"]
        found.sort(key=lambda hit: (-round(hit["score"], 5), hit["metadata"]["record"]))
        replies.append([{"text": hit["memory"], **hit["metadata"]} for hit in found[:top_k]])
    return replies


class _Vectors:
    """Mem0's embedder interface. Mem0 embeds one text at a time, so they are prepared in batches."""

    def __init__(self, embed: Callable[[Sequence[str]], Sequence[Any]]) -> None:
        self._embed = embed
        self._known: dict[str, Any] = {}

    def prepare(self, texts: Sequence[str]) -> None:
        self._known = dict(zip(texts, self._embed(texts), strict=True))

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return list((self._known[text] if text in self._known else self._embed([text])[0]).tolist())


@contextmanager
def _opened(folder: Path, width: int = 1) -> Iterator[Any]:
    memory = _open(folder, width)
    try:
        yield memory
    finally:
        memory.vector_store.client.close()
        memory.close()


def _open(folder: Path, width: int = 1) -> Any:
    """`width` matters only for a new store."""
    home = folder / _FOLDER
    home.mkdir(parents=True, exist_ok=True)
    # Mem0 reads both variables as it is imported, and would write its settings into the user's home.
    with tempfile.TemporaryDirectory() as settings, patch.dict(os.environ, MEM0_DIR=settings, MEM0_TELEMETRY="False"):
        from mem0 import Memory
        from mem0.utils import spacy_models

        logging.getLogger("mem0").setLevel(logging.ERROR)
        # Mem0 insists on both, and with `infer=False` and our embedder calls neither.
        unused = {"provider": "openai", "config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:9"}}
        store = {"path": str(home / "vectors"), "on_disk": True, "embedding_model_dims": width}
        memory = Memory.from_config(
            {
                "vector_store": {"provider": "qdrant", "config": store},
                "history_db_path": str(home / _HISTORY),
                "llm": unused,
                "embedder": unused,
            }
        )
    # Mem0 would download a spaCy model and a keyword encoder, and rank differently wherever it got them.
    spacy_models._load_failed_full = spacy_models._load_failed_lemma = True
    memory.vector_store._bm25_encoder = False
    return memory
