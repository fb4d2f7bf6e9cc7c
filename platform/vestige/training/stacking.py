"""Joins a LoRA with the one that it was trained on, as one adapter whose rank is the sum of theirs."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from vestige.models.families import has_experts, saved_names
from vestige.models.files import ModelFiles
from vestige.models.merging import only_adds

_PREFIX, _DOWN, _UP = "base_model.model.", ".lora_A.weight", ".lora_B.weight"


def can_stack(start: ModelFiles, module: Any) -> bool:
    """Whether a LoRA on `module`, which began as `start`, can be saved as an adapter on the start's base."""
    if not start.base or has_experts(start) or not only_adds(start):
        return False
    is_uniform = not any(map(start.adapter_config.get, ("rank_pattern", "alpha_pattern")))
    parts = {name.removeprefix(_PREFIX) for name, _ in module.named_modules()}
    adapted = _modules_of(saved_names(start))
    return is_uniform and adapted <= parts and all(path.suffix == ".safetensors" for path in start.weights)


def write_stacked(module: Any, state: Mapping[str, torch.Tensor], start: ModelFiles, folder: Path) -> None:
    from peft import LoraConfig

    assert start.base
    own = module.peft_config["default"]
    adapters = [
        (load_file(start.weights[0]), start.adapter_config),
        ({name.replace(".default.", "."): tensor for name, tensor in state.items()}, own.to_dict()),
    ]
    rank, first = sum(config["r"] for _, config in adapters), 0
    joined: dict[str, torch.Tensor] = {}
    for tensors, config in adapters:
        scale = config["lora_alpha"] / (math.sqrt(config["r"]) if config.get("use_rslora") else config["r"])
        ranks = slice(first, first := first + config["r"])
        for part in (name.removesuffix(_DOWN) for name in tensors if name.endswith(_DOWN)):
            down, up = tensors[part + _DOWN].float(), tensors[part + _UP].float()
            joined.setdefault(part + _DOWN, torch.zeros(rank, down.shape[1]))[ranks] = down
            joined.setdefault(part + _UP, torch.zeros(len(up), rank))[:, ranks] = scale * up
    save_file(joined, folder / "adapter_model.safetensors", {"format": "pt"})
    config = LoraConfig(
        r=rank,
        lora_alpha=rank,
        fan_in_fan_out=own.fan_in_fan_out,
        task_type=own.task_type,
        base_model_name_or_path=start.base.hub_id or start.base.path,
        revision=start.base.revision,
        inference_mode=True,
    )
    config.target_modules = sorted(_modules_of(joined))
    config.save_pretrained(str(folder))


def _modules_of(tensor_names: Iterable[str]) -> set[str]:
    return {name.removeprefix(_PREFIX).rsplit(".", 2)[0] for name in tensor_names}
