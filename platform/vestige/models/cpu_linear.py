"""fp32 linear layers on oneDNN. PyTorch's default, MKL, is markedly slower on AMD processors and on few rows."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

_FEWEST_WEIGHTS = 100_000
"""oneDNN compiles a kernel for each new number of rows, which takes longer than a smaller layer's product."""
_ROWS_A_KERNEL = 32
"""So for a smaller layer, in inference, the rows are rounded up to a multiple of this."""
_MANY_ROWS = 128
"""From here on, MKL is the faster on Intel's processors, unless the weights are prepacked."""
_MANY_ROWS_ON_AMD = 256
"""The same for AMD's processors without AVX-512."""


def use_onednn(module: nn.Module) -> None:
    if torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        faster: dict[type, type] = {nn.Linear: _Linear} if _is_intel() else {nn.Linear: _Linear, Conv1D: _Conv1D}
        for part in module.modules():
            if type(part) in faster and part.get_parameter("weight").numel() >= _FEWEST_WEIGHTS:
                part.__class__ = faster[type(part)]
            elif type(part) is nn.Linear and _mkl_is_narrower():
                part.__class__ = _SmallLinear


@torch.no_grad()
def prepack(module: nn.Module) -> None:
    """For weights that will not change: holds them in the order that oneDNN would copy them into in every pass."""
    embeddings = {part.weight for part in module.modules() if isinstance(part, nn.Embedding)}
    linear = [part for part in module.modules() if isinstance(part, _Linear) and part.weight not in embeddings]
    for part in linear:
        if part.weight.is_cpu and part.weight.dtype == torch.float32:
            part.weight = nn.Parameter(torch.ops.mkldnn._reorder_linear_weight(part.weight, None), requires_grad=False)
    weights = list(module.parameters())
    if any(weight.is_mkldnn for weight in weights):
        # One weight that still lies in the mapped file would keep all of it in memory.
        for weight in (each for each in weights if not each.is_mkldnn):
            weight.data = weight.data.clone()


def undo_prepacking(module: nn.Module) -> None:
    for part in module.modules():
        if isinstance(part, _Linear) and part.weight.is_mkldnn:
            part.weight = nn.Parameter(part.weight.to_dense())


@cache
def _is_intel() -> bool:
    processors = Path("/proc/cpuinfo")
    return processors.exists() and "GenuineIntel" in processors.read_text()


@cache
def _mkl_is_narrower() -> bool:
    """MKL uses AVX-512 on Intel's processors alone."""
    return not _is_intel() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _prefers_mkl(inputs: Tensor) -> bool:
    return not _mkl_is_narrower() and inputs.shape[:-1].numel() >= (_MANY_ROWS if _is_intel() else _MANY_ROWS_ON_AMD)


def _product(rows: Tensor, weight: Tensor) -> Tensor:
    """rows @ weight.T"""
    result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, None, "none", [], "")
    return result


def _transposed_product(left: Tensor, right: Tensor) -> Tensor:
    """left.T @ right. oneDNN needs a copy of left.T, which PyTorch makes on one thread if it has two dimensions."""
    return _product(left.T[None].contiguous()[0], right.T)


def _is_fp32_on_cpu(inputs: Tensor, weight: Tensor) -> bool:
    return inputs.is_cpu and inputs.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows = inputs.reshape(-1, inputs.shape[-1])
    output: Tensor = _Product.apply(rows, weight) if torch.is_grad_enabled() else _product(rows, weight)
    return (output if bias is None else output + bias).unflatten(0, inputs.shape[:-1])


class _Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        if (_prefers_mkl(inputs) and not self.weight.is_mkldnn) or not _is_fp32_on_cpu(inputs, self.weight):
            return super().forward(inputs)
        return _linear(inputs, self.weight, self.bias)


class _SmallLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        count = inputs.shape[:-1].numel()
        if count < _MANY_ROWS or not torch.is_inference_mode_enabled() or not _is_fp32_on_cpu(inputs, self.weight):
            return super().forward(inputs)
        rows = inputs.reshape(count, -1)
        if missing := -count % _ROWS_A_KERNEL:
            rows = torch.cat([rows, rows[:missing]])
        return _linear(rows, self.weight, self.bias)[:count].unflatten(0, inputs.shape[:-1])


class _Conv1D(Conv1D):
    """GPT-2's linear layer, whose weight is transposed."""

    def forward(self, inputs: Tensor) -> Any:
        if _prefers_mkl(inputs) or not _is_fp32_on_cpu(inputs, self.weight):
            return super().forward(inputs)
        return _linear(inputs, self.weight.T, self.bias)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight)
        return _product(rows, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        rows, weight = ctx.saved_tensors
        for_rows, for_weight = ctx.needs_input_grad
        of_rows = _product(gradient, weight.T) if for_rows else None
        if not for_weight:
            return of_rows, None
        multiply = _transposed_product if _mkl_is_narrower() else lambda left, right: left.T @ right
        # Laid out as the weight is, or autograd would copy it.
        return of_rows, multiply(gradient, rows) if weight.is_contiguous() else multiply(rows, gradient).T
