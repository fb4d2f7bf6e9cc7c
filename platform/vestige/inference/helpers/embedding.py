"""Sentence embeddings, through sentence-transformers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from vestige.core.digests import digest
from vestige.core.errors import InputError, first_line
from vestige.core.extras import require_extra
from vestige.core.identity import stored_as
from vestige.inference.episodes import Episode
from vestige.inference.helpers.responder import Respond, Responder
from vestige.metrics.segments import windows
from vestige.models.files import digest_model, locate
from vestige.models.model import Model
from vestige.store.layout import Store

VERSION = 1


@stored_as("vestige.helpers.embedding:similarities")
def similarities(query: str, texts: Sequence[str]) -> Episode:
    """An episode on an embedder, whose requests are texts and whose replies are unit vectors."""
    own, *others = yield [query, *texts]
    return {"cosines": [float(own @ other) for other in others]}


def require_embeddings() -> None:
    require_extra("embeddings", "sentence_transformers", "An embedding model")


@dataclass(frozen=True)
class Embedder(Responder):
    """Its requests are texts, and its replies unit vectors."""

    model: Model
    backend: ClassVar[str] = "embedding"

    @classmethod
    def at(cls, location: str) -> "Embedder":
        """From a hub id or a folder, outside a job. In a job, `Setup.embedder` gives one."""
        require_embeddings()
        files = locate(location)
        return cls(Model(files, digest_model(files, Store.open().digests)))

    @property
    def identity(self) -> str:
        return digest(self.backend, VERSION, self.model.digest, self.model.dtype)

    def open(self, on_gpu: bool, batch_size: int | None) -> Respond:
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        folder, options = self.model.files.folder, {"dtype": self.model.dtype, **self.model.files.loading}
        trusted = options.pop("trust_remote_code")
        try:
            model = SentenceTransformer(
                str(folder), device="cuda" if on_gpu else "cpu", model_kwargs=options, trust_remote_code=trusted
            )
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load {folder} as an embedding model: {first_line(error)}") from error
        return partial(_embed, model, batch_size or 32)


def _embed(model: Any, batch_size: int, texts: Sequence[str]) -> list[Any]:
    """A text too long for the model is the mean of its windows, where the library would cut it. Empty text is 0."""

    def measure(text: str) -> int:
        return len(model.tokenizer.tokenize(text))

    room = model.max_seq_length - 8
    parts = {text: [text] if measure(text) <= room else windows(text, room, measure, False) for text in set(texts)}
    unique = sorted({part for own in parts.values() for part in own})
    encoded = model.encode(unique, batch_size=batch_size, normalize_embeddings=True, show_progress_bar=False)
    vectors = dict(zip(unique, encoded, strict=True))
    sums = [np.sum([vectors[part] * len(part.strip()) for part in parts[text]], axis=0, dtype=float) for text in texts]
    return [total / (np.linalg.norm(total) or 1) for total in sums]
