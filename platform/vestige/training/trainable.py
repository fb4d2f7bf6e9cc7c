"""Chooses the weights that are trained: all, some layers, some parameters, or LoRA adapters."""

from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from vestige.core.errors import require, some
from vestige.models.files import ModelFiles
from vestige.models.merging import Merging
from vestige.models.network import decoder_layers, load_weights
from vestige.training.needs import Needs
from vestige.training.settings import Lora, TrainSettings

_EXPERTS = "experts"


def load_start(files: ModelFiles, dtype: torch.dtype, halves_matrices: bool) -> Any:
    """With any adapter merged. Matrices that are to stay frozen are rounded to bf16 one by one, as they are merged."""
    if not files.base:
        return load_weights(files, dtype)
    merging = Merging(files)
    halved = set(frozen_matrices(merging.module.requires_grad_(False)) if halves_matrices else ())
    for weight in merging.module.parameters():
        if weight.is_floating_point():
            weight.data = merging.weight(weight).to(torch.bfloat16 if weight in halved else torch.float32)
    return merging.module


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
        outside = _read_by_text(module) - set(layers.parameters())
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
    layers = decoder_layers(module)
    matrices = [*(part.weight for part in layers.modules() if isinstance(part, nn.Linear)), *experts(layers).values()]
    return [weight for weight in matrices if weight.is_floating_point() and not weight.requires_grad]


def experts(module: nn.Module) -> dict[str, nn.Parameter]:
    """transformers stacks a layer's experts in weights that belong to no linear module."""
    return {name: w for name, w in module.named_parameters() if w.ndim == 3 and _EXPERTS in name.split(".")}


def _read_by_text(module: Any) -> set[nn.Parameter]:
    """All weights but those of a tower for images, which no row of text reaches."""
    if not getattr(module.config, "vision_config", None):
        return set(module.parameters())
    return {*module.get_decoder().parameters(), *module.get_output_embeddings().parameters()}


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
    chosen = {weight for layer in layers for weight in layer.parameters()}
    stacks = [name for name, weight in experts(module).items() if weight in chosen]
    kinds = sorted({name.rpartition(".")[2] for name in linear} | ({_EXPERTS} if stacks else set()))
    for name in lora.modules or ():
        require(name in kinds, f"lora.modules: the model has no linear module '{name}'. It has {some(kinds, 12)}.")
    targets = [name for name in linear if name.rpartition(".")[2] in (lora.modules or kinds)]
    parameters = stacks if _EXPERTS in (lora.modules or kinds) else None
    config = LoraConfig(
        r=lora.r,
        lora_alpha=lora.alpha or 2 * lora.r,
        target_modules=targets,
        target_parameters=parameters,
        fan_in_fan_out=any(isinstance(part, Conv1D) for part in inside),
        task_type="CAUSAL_LM",
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        adapted = get_peft_model(module, config)
    if stacks:
        # peft shortens the names, and on loading would take a short `gate_proj` to mean the experts too.
        own = adapted.peft_config["default"]
        own.target_modules, own.target_parameters = targets, parameters
    return adapted
