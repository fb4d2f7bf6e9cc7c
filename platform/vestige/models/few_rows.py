"""On AMD's processors, MKL multiplies a few rows by a matrix faster if the matrix is the left factor."""

from functools import partial

import torch
from torch import Tensor, nn

_FEW_ROWS, _SMALLEST_MATRIX = range(2, 129), 2**16


def gains_from_swapping() -> bool:
    return torch.backends.mkl.is_available() and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")


def swap_factors(module: nn.Module) -> None:
    """For a model whose weights will not be replaced."""
    for part in module.modules():
        if type(part) is nn.Linear and part.weight.is_cpu and part.weight.numel() >= _SMALLEST_MATRIX:
            part.forward = partial(_linear, weight=part.weight, bias=part.bias)  # type: ignore[method-assign]


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if inputs.shape[:-1].numel() not in _FEW_ROWS or weight.dtype != torch.float32:
        return nn.functional.linear(inputs, weight, bias)
    # With a third dimension, PyTorch transposes on all threads.
    output = (weight @ inputs.flatten(0, -2).T).T[None].contiguous().view(*inputs.shape[:-1], -1)
    return output if bias is None else output + bias
