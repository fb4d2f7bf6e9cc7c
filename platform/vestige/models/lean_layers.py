"""The norms and gated MLPs of Llama and its kin, in fewer passes over memory and with less kept for gradients."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

_FAMILIES = ("Llama", "Mistral", "Olmo2", "Qwen2", "Qwen3")


def make_lean(module: Any) -> None:
    if getattr(module.config, "hidden_act", None) != "silu":
        return
    forms = {f"{family}{name}": form for family in _FAMILIES for name, form in (("RMSNorm", _Norm), ("MLP", _Mlp))}
    for part in module.modules():
        plain: type = type(part)
        if plain.__module__.startswith("transformers.") and plain.__name__ in forms:
            part.__class__ = _subclass(forms[plain.__name__], plain)


@cache
def _subclass(form: type, plain: type) -> type:
    return type(f"Lean{plain.__name__}", (form, plain), {})


class _Norm(nn.Module):
    weight: Tensor
    variance_epsilon: float

    def forward(self, states: Tensor) -> Any:
        if not states.dtype == self.weight.dtype == torch.float32 or torch.is_autocast_enabled("cpu"):
            return super().forward(states)
        if torch.is_grad_enabled():
            return _Normed.apply(states, self.weight, self.variance_epsilon)
        return (states * _inverse_rms(states, self.variance_epsilon)).mul_(self.weight)


class _Mlp(nn.Module):
    gate_proj: nn.Module
    up_proj: nn.Module
    down_proj: nn.Module

    def forward(self, states: Tensor) -> Any:
        gate, up = self.gate_proj(states), self.up_proj(states)
        return self.down_proj(_Gated.apply(gate, up) if torch.is_grad_enabled() else silu(gate, inplace=True).mul_(up))


def _inverse_rms(states: Tensor, epsilon: float) -> Tensor:
    lengths: Tensor = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
    return lengths.square_().div_(states.shape[-1]).add_(epsilon).rsqrt_()


class _Normed(torch.autograd.Function):
    """Autograd would keep the input as well as its normed copy."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        scale = _inverse_rms(states, epsilon)
        ctx.save_for_backward(normed := states * scale, scale, weight)
        return normed * weight

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        normed, scale, weight = ctx.saved_tensors
        products = gradient * normed
        along = (products @ weight)[..., None] / len(weight)
        of_states = (gradient * weight).addcmul_(normed, along, value=-1).mul_(scale)
        return of_states, products.flatten(0, -2).sum(0) if ctx.needs_input_grad[1] else None, None


class _Gated(torch.autograd.Function):
    """silu(gate) * up. Autograd would keep silu(gate) too."""

    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
        ctx.save_for_backward(gate, up)
        return silu(gate).mul_(up)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        gate, up = ctx.saved_tensors
        return torch.ops.aten.silu_backward(gradient * up, gate), silu(gate).mul_(gradient)
