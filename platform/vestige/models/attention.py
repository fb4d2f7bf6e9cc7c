"""An attention function that lets a model read one flat row of tokens as many sequences.

transformers calls it in every layer. What each token may see is left to the `layout` that is passed to the model.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

NAME = "vestige"

FAMILIES = ("gemma", "gemma2", "gemma3_text", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "qwen2", "qwen3")
"""Model types whose tokens meet in attention alone. A test compares each with its plain forward pass."""


class Layout(ABC):
    def __init__(self) -> None:
        self._masks: dict[int | None, Tensor] = {}

    @abstractmethod
    def arrange(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From [tokens, heads, width] to [sequences, heads, length, width]."""

    @abstractmethod
    def distances(self) -> Tensor:
        """[sequences, queries, keys]: how far each key lies before each query. Negative where it is hidden."""

    @abstractmethod
    def flatten(self, output: Tensor) -> Tensor:
        """From [sequences, length, heads, width] back to [tokens, heads, width]."""

    is_causal = False
    """Query and key i are both at position i."""

    def mask(self, window: int | None, sharing: int, dtype: torch.dtype) -> Tensor:
        """What is added to the scores of so many query heads that share a key head. All layers use the same."""
        if window not in self._masks:
            distances = self.distances()[:, None]
            hidden = (distances < 0) | (distances >= window) if window else distances < 0
            mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
            self._masks[window] = mask.repeat(1, 1, sharing, 1) if mask.shape[2] > 1 else mask
        return self._masks[window]


class Parts(NamedTuple):
    """Layouts that each hold some of the queries."""

    layouts: list[Layout]
    order: Tensor
    """Each token's place among their outputs."""


def can_pack(config: Any) -> bool:
    # These kinds of rotary scaling depend on the longest sequence in the batch.
    rescales = any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope"))
    return config.model_type in FAMILIES and not rescales and not getattr(config, "use_bidirectional_attention", False)


def attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    layout: Layout | Parts,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    flat = [states[0].transpose(0, 1).to(value.dtype) for states in (query, key, value)]

    def within(part: Layout) -> Tensor:
        query, key, value = part.arrange(module.layer_idx, *flat)
        window = sliding_window if sliding_window and sliding_window < key.shape[2] else None
        if part.is_causal and not window and not softcap:
            output = scaled_dot_product_attention(query, key, value, is_causal=True, scale=scaling, enable_gqa=True)
        else:
            mask = part.mask(window, query.shape[1] // key.shape[1], query.dtype)
            output = _masked_attention(query, key, value, mask, scaling or query.shape[3] ** -0.5, softcap)
        return part.flatten(output.transpose(1, 2))

    if isinstance(layout, Parts):
        return torch.cat([within(part) for part in layout.layouts]).index_select(0, layout.order)[None], None
    return within(layout)[None], None


def _masked_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float, softcap: float | None
) -> Tensor:
    sequences, heads, length, width = query.shape
    # Query heads that share a key head become more queries of it, so that keys are neither copied nor read twice.
    query = query.reshape(sequences, key.shape[1], -1, width)
    if softcap:
        scores = torch.tanh(query @ key.mT * (scaling / softcap)) * softcap
        output = (scores + mask).softmax(-1, dtype=torch.float32).to(value.dtype) @ value
    else:
        output = scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=scaling)
    return output.reshape(sequences, heads, length, -1)
