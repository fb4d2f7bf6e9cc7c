"""An attention function that lets a model read one flat row of tokens as many sequences.

transformers calls it in every layer. What each token may see is left to the `layout` that is passed to the model.
"""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

NAME = "vestige"

FAMILIES = ("gemma", "gemma2", "gemma3_text", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "qwen2", "qwen3")
"""Model types whose tokens meet in attention alone. A test compares each with its plain forward pass."""


class Layout(Protocol):
    def arrange(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From [tokens, heads, width] to [sequences, heads, length, width]."""

    def query_positions(self) -> Tensor | None:
        """[sequences, length], or None where query and key i are both at position i."""

    def flatten(self, output: Tensor) -> Tensor:
        """From [sequences, length, heads, width] back to [tokens, heads, width]."""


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
    layout: Layout,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    flat = (states[0].transpose(0, 1).to(value.dtype) for states in (query, key, value))
    query, key, value = layout.arrange(module.layer_idx, *flat)
    keys = key.shape[2]
    window = sliding_window if sliding_window and sliding_window < keys else None
    positions = layout.query_positions()
    if positions is None and not window and not softcap:
        output = scaled_dot_product_attention(query, key, value, is_causal=True, scale=scaling, enable_gqa=True)
    else:
        key_positions = torch.arange(keys, device=key.device)
        distance = (key_positions[None] if positions is None else positions)[:, None, :, None] - key_positions
        visible = (distance >= 0) & (distance < (window or keys))
        output = _masked_attention(query, key, value, visible, scaling, softcap)
    return layout.flatten(output.transpose(1, 2))[None], None


def _masked_attention(
    query: Tensor, key: Tensor, value: Tensor, visible: Tensor, scaling: float | None, softcap: float | None
) -> Tensor:
    sequences, heads, length, width = query.shape
    # Query heads that share a key head become more queries of it, so that keys are neither copied nor read twice.
    query = query.reshape(sequences, key.shape[1], -1, width)
    if length > 1:
        visible = visible.repeat(1, 1, heads // key.shape[1], 1)
    if softcap:
        scores = torch.tanh(query @ key.transpose(2, 3) * ((scaling or width**-0.5) / softcap)) * softcap
        output = scores.masked_fill(~visible, -torch.inf).softmax(-1, dtype=torch.float32).to(value.dtype) @ value
    else:
        output = scaled_dot_product_attention(query, key, value, attn_mask=visible, scale=scaling)
    return output.reshape(sequences, heads, length, -1)
