"""Chooses the weights that are trained: all, some layers, some parameters, or LoRA adapters."""

from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from vestige.core.errors import require, some
from vestige.models.network import decoder_layers
from vestige.training.needs import Needs
from vestige.training.settings import Lora, TrainSettings


def choose_trainable(module: Any, settings: TrainSettings, needs: Needs, seed: int) -> Any:
    """Freezes all else. Returns the module, inside a peft model for LoRA."""
    layers = decoder_layers(module)
    for layer in sorted({*(settings.layers or ()), *needs.layers}):
        require(0 <= layer < len(layers), f"The model has no layer {layer}: its layers are 0 to {len(layers) - 1}.")
    last = len(layers) - 1 if needs.last_layer is None else needs.last_layer
    unreached = [layer for layer in settings.layers or () if layer > last]
    require(not unreached, f"The loss reads layer {last}, so it cannot train the layers above: {unreached}.")
    chosen = [layers[index] for index in settings.layers or range(last + 1)]
    if settings.lora:
        return _add_lora(module, chosen, settings.lora, seed)

    trained = {weight for layer in chosen for weight in layer.parameters()}
    if settings.layers is None:
        outside = set(module.parameters()) - set(layers.parameters())
        # Of the weights outside the layers, a loss on hidden states reaches only those that come before them.
        trained |= outside if needs.last_layer is None else outside & _before_layers(module, layers)
    if settings.parameters:
        named = [
            (name, weight) for name, weight in module.named_parameters(remove_duplicate=False) if weight in trained
        ]
        trained = set()
        for pattern in settings.parameters:
            matches = {weight for name, weight in named if fnmatchcase(f".{name}.", f"*.{pattern}.*")}
            require(
                bool(matches),
                f"parameters: '{pattern}' matches no weight. Try names such as {some(name for name, _ in named)}.",
            )
            trained |= matches
    for weight in module.parameters():
        weight.requires_grad_(weight in trained)
    return module


def frozen_depth(module: Any) -> int:
    """How many layers at the bottom give the same output throughout training."""
    layers = decoder_layers(module)
    if any(weight.requires_grad for weight in _before_layers(module, layers)):
        return 0
    trained = (index for index, layer in enumerate(layers) if any(w.requires_grad for w in layer.parameters()))
    return next(trained, len(layers))


def frozen_matrices(module: Any) -> list[torch.Tensor]:
    """Those that autocast rounds to bf16 in every pass, and that can as well be held so."""
    linear = (part for part in decoder_layers(module).modules() if isinstance(part, nn.Linear))
    return [part.weight for part in linear if part.weight.is_floating_point() and not part.weight.requires_grad]


def _before_layers(module: Any, layers: nn.ModuleList) -> set[nn.Parameter]:
    weights: set[nn.Parameter] = set()
    for part in module.get_decoder().modules():
        if part is layers:
            break
        weights |= set(part.parameters(recurse=False))
    return weights | set(module.get_input_embeddings().parameters())


def _add_lora(module: Any, layers: list[nn.Module], lora: Lora, seed: int) -> Any:
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    inside = {part for layer in layers for part in layer.modules() if isinstance(part, nn.Linear | Conv1D)}
    linear = {name: part for name, part in module.named_modules() if part in inside}
    kinds = sorted({name.rpartition(".")[2] for name in linear})
    for name in lora.modules or ():
        require(name in kinds, f"lora.modules: the model has no linear module '{name}'. It has {some(kinds, 12)}.")
    config = LoraConfig(
        r=lora.r,
        lora_alpha=lora.alpha or 2 * lora.r,
        target_modules=[name for name in linear if name.rpartition(".")[2] in (lora.modules or kinds)],
        fan_in_fan_out=any(isinstance(part, Conv1D) for part in inside),
        task_type="CAUSAL_LM",
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return get_peft_model(module, config)
