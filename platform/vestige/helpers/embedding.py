"""Sentence embeddings, through sentence-transformers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from vestige.backends.rounds import run_in_rounds
from vestige.digests import digest
from vestige.episodes import Episode
from vestige.errors import InputError, first_line
from vestige.helpers.sentences import windows
from vestige.identity import stored_as
from vestige.models.model import Model

VERSION = 1


@stored_as("vestige.helpers.embedding:similarities")
def similarities(query: str, texts: Sequence[str]) -> Episode:
    """An episode on an embedder, whose requests are texts and whose replies are unit vectors."""
    own, *others = yield [query, *texts]
    return {"cosines": [float(own @ other) for other in others]}


@dataclass(frozen=True)
class Embedder:
    model: Model
    backend: ClassVar[str] = "embedding"

    @cached_property
    def key(self) -> str:
        return digest(self.backend, VERSION, self.model.digest, self.model.dtype)

    def load(self, on_gpu: bool, batch_size: int | None) -> Any:
        return partial(run_in_rounds, partial(embed, self.open(on_gpu), batch_size or 32), 256)

    def open(self, on_gpu: bool) -> Any:
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        folder, options = self.model.files.folder, {"dtype": self.model.dtype, **self.model.files.loading}
        trusted = options.pop("trust_remote_code")
        try:
            return SentenceTransformer(
                str(folder), device="cuda" if on_gpu else "cpu", model_kwargs=options, trust_remote_code=trusted
            )
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load {folder} as an embedding model: {first_line(error)}") from error


def embed(model: Any, batch_size: int, texts: Sequence[str]) -> list[Any]:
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
