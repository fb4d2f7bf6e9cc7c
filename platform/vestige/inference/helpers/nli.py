"""Natural language inference, over a premise of any length."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from vestige.core.digests import digest
from vestige.core.errors import RowError, require, some
from vestige.core.identity import stored_as
from vestige.inference.episodes import TOO_LONG, Episode
from vestige.inference.helpers.responder import Respond, Responder
from vestige.metrics.segments import windows
from vestige.models.files import read_config
from vestige.models.model import Model

VERSION = 1


@stored_as("vestige.helpers.nli:entailment")
def entailment(premise: str, hypothesis: str, window: int | None = None) -> Episode:
    """Whether entailment is the top label for any window of the premise, and its highest probability.

    Windows have at most `window` tokens, or as many as the model reads.
    """
    entailed, probability = yield premise, hypothesis, window
    return {"entailed": entailed, "probability": probability}


@dataclass(frozen=True)
class Classifier(Responder):
    model: Model
    backend: ClassVar[str] = "nli"
    episodes_at_once: ClassVar[int] = 128

    def __post_init__(self) -> None:
        self.entailment_label  # noqa: B018

    @property
    def identity(self) -> str:
        return digest(self.backend, VERSION, self.model.digest, self.model.dtype)

    @cached_property
    def entailment_label(self) -> int:
        """Models order their labels differently, so it is read from the configuration."""
        files = self.model.files
        labels = read_config(files.folder / "config.json").get("id2label", {})
        found = [int(number) for number, name in labels.items() if name.lower().startswith("entail")]
        require(
            len(found) == 1,
            f"{files.hub_id or files.path} is no NLI model: its labels ({some(labels.values())}) name no entailment.",
        )
        return found[0]

    def open(self, on_gpu: bool, batch_size: int | None) -> Respond:
        return _Loaded(self, "cuda" if on_gpu else "cpu", batch_size or 32)


class _Loaded:
    def __init__(self, classifier: Classifier, device: str, batch_size: int) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        model = classifier.model
        folder = model.files.folder
        self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=model.files.trust.code)
        module = AutoModelForSequenceClassification.from_pretrained(folder, dtype=model.dtype, **model.files.loading)
        self._module = module.to(device).eval()
        # RoBERTa's positions start at 2, and some tokenizers state no limit.
        self._limit = min(self._tokenizer.model_max_length, getattr(module.config, "max_position_embeddings", 514) - 2)
        self._label, self._batch_size = classifier.entailment_label, batch_size

    def __call__(self, requests: Sequence[tuple[str, str, int | None]]) -> list[Any]:
        replies: list[Any] = [(False, 0.0)] * len(requests)
        pairs = []
        for index, (premise, hypothesis, window) in enumerate(requests):
            room = self._limit - self._measure(hypothesis) - 16
            if room < 16:
                replies[index] = RowError(TOO_LONG, f"the hypothesis does not fit the NLI model's {self._limit} tokens")
            elif hypothesis.strip():
                parts = windows(premise, min(room, window or room), self._measure)
                pairs += [(index, part, hypothesis) for part in parts]
        pairs.sort(key=lambda pair: -len(pair[1]) - len(pair[2]))
        for start in range(0, len(pairs), self._batch_size):
            indices, premises, hypotheses = zip(*pairs[start : start + self._batch_size], strict=True)
            for index, probs in zip(indices, self._classify(list(premises), list(hypotheses)), strict=True):
                entailed, best = replies[index]
                replies[index] = entailed or probs[self._label] == max(probs), max(best, probs[self._label])
        return replies

    def _measure(self, text: str) -> int:
        # Inside a window, a sentence follows a space, which changes its tokens.
        return max(len(self._tokenizer.tokenize(lead + text)) for lead in ("", " "))

    def _classify(self, premises: list[str], hypotheses: list[str]) -> list[list[float]]:
        import torch

        inputs = self._tokenizer(premises, hypotheses, padding=True, return_tensors="pt").to(self._module.device)
        with torch.inference_mode():
            return list(self._module(**inputs).logits.float().softmax(-1).tolist())
