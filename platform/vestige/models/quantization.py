"""Rounds weights as a deployment's quantisation does, which can undo an update that was small."""

from typing import Any

import torch
from torch import Tensor, nn

from vestige.models.network import decoder_layers, merged

_GROUP = 128


@torch.no_grad()
def quantize(module: Any, bits: int) -> Any:
    """The layers' linear weights, to the nearest level: for each row at 8 bits, and for each 128 weights at 4."""
    from transformers.pytorch_utils import Conv1D

    module = merged(module)
    for part in decoder_layers(module).modules():
        for weight in part.parameters(recurse=False):
            # Experts' weights are stacks of matrices in no linear module.
            if (isinstance(part, nn.Linear | Conv1D) and weight.ndim == 2) or weight.ndim == 3:
                # Writing to the mapped file's pages would copy them one by one.
                weight.data = weight.data.clone()
                rows = weight.T if isinstance(part, Conv1D) else weight
                for group in rows.split(_GROUP if bits == 4 else rows.shape[-1], dim=-1):
                    group.copy_(rounded(group.float(), bits))
    return module


def rounded(rows: Tensor, bits: int) -> Tensor:
    step = rows.abs().amax(-1, keepdim=True).clamp_min(1e-12) / (2 ** (bits - 1) - 1)
    return (rows / step).round() * step
