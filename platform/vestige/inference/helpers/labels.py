"""A classifier of single texts, such as one that detects gibberish."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from vestige.core.digests import digest
from vestige.core.identity import stored_as
from vestige.inference.episodes import Episode
from vestige.inference.helpers.responder import Respond, Responder
from vestige.models.model import Model


@stored_as("vestige.inference.helpers.labels:label_probabilities")
def label_probabilities(text: str, tokens: int) -> Episode:
    """Of each of the model's labels, in their order, for the text's first so many tokens."""
    return {"probabilities": (yield text, tokens)}


@dataclass(frozen=True)
class Labeller(Responder):
    model: Model
    backend: ClassVar[str] = "labels"
    episodes_at_once: ClassVar[int] = 64

    @property
    def identity(self) -> str:
        return digest(self.backend, self.model.digest, self.model.dtype)

    def open(self, on_gpu: bool, batch_size: int | None) -> Respond:
        import torch
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        files = self.model.files
        tokenizer = AutoTokenizer.from_pretrained(files.folder, trust_remote_code=files.trust.code)
        module = AutoModelForSequenceClassification.from_pretrained(
            files.folder, dtype=self.model.dtype, **files.loading
        )
        module.to("cuda" if on_gpu else "cpu").eval()

        @torch.inference_mode()
        def respond(requests: Sequence[tuple[str, int]]) -> list[Any]:
            encoded = [tokenizer(text, truncation=True, max_length=tokens) for text, tokens in requests]
            inputs = tokenizer.pad(encoded, return_tensors="pt").to(module.device)
            return list(module(**inputs).logits.float().softmax(-1).tolist())

        return respond
