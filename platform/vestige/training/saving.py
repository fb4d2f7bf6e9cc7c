"""Writes a trained model as a folder that transformers and vLLM load."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from vestige.core.errors import InputError, first_line, require
from vestige.models.files import PROCESSOR_FILES, TOKENIZER_FILES, ModelFiles, link_file, read_config
from vestige.models.model import Model
from vestige.models.network import load_weights, merged
from vestige.models.saved import read_shapes
from vestige.training.stacking import can_stack, write_stacked
from vestige.training.workers import Worker, whole

_TRIAL_TOKENS = 16
_ROUNDING = 1e-2
_SHARD_SIZE = "2GB"


def save_model(module: Any, start: Model, folder: Path, worker: Worker, dtype: str | None = None) -> None:
    """What was trained is saved in fp32, or else in `dtype`."""
    is_adapter = hasattr(module, "peft_config")
    patches = can_patch(module, start.files)
    gathered: dict[int, torch.Tensor] = {}
    state = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        if (is_adapter and "lora_" not in name) or (patches and not tensor.requires_grad):
            continue
        # Tied weights must stay one tensor, to be written once.
        if id(tensor) not in gathered:
            full = whole(tensor.detach())
            full = full.to(getattr(torch, dtype)) if dtype and full.is_floating_point() else full
            gathered[id(tensor)] = full.cpu() if worker.rank == 0 else torch.empty(0)
        state[name] = gathered[id(tensor)]
    if worker.rank == 0:
        _write(module, state, start.files, folder, patches)
        if dtype and (file := folder / "config.json").exists():
            config = read_config(file)
            config |= {key: dtype for key in ("dtype", "torch_dtype") if key in config}
            file.write_text(json.dumps(config, indent=2) + "\n")
    worker.gather(None)


def can_patch(module: Any, start: ModelFiles) -> bool:
    """Whether some weights are frozen, and the start's own files have the others under the same names."""
    if hasattr(module, "peft_config") or start.base or start.quantization:
        return False
    weights = dict(module.named_parameters(remove_duplicate=False))
    if all(weight.requires_grad for weight in weights.values()) or any(p.suffix == ".bin" for p in start.weights):
        return False
    saved = {name for path in start.weights for name in read_shapes(path)}
    return {id(weight) for weight in weights.values()} == {id(weights[name]) for name in saved & weights.keys()}


def save_merged(files: ModelFiles, folder: Path) -> None:
    """An adapter added to its base, in fp32: a coarser type would round much of it away."""
    adapted = load_weights(files, torch.float32).eval()
    vocabulary = adapted.config.get_text_config().vocab_size
    tokens = torch.linspace(0, vocabulary - 1, _TRIAL_TOKENS).long()[None]
    with torch.no_grad():
        before = adapted(input_ids=tokens).logits.log_softmax(-1)
        try:
            module = merged(adapted)
        except (ValueError, RuntimeError, NotImplementedError) as error:
            raise InputError(f"The adapter {files.path} cannot be merged: {first_line(error)}") from error
        gap = (module(input_ids=tokens).logits.log_softmax(-1) - before).abs().max()
    require(
        bool(gap < _ROUNDING),
        f"Merged, the adapter {files.path} would give other probabilities. Serve it as an adapter, from that folder.",
    )
    _write(module, module.state_dict(), files, folder)


def _write(module: Any, state: dict[str, torch.Tensor], start: ModelFiles, folder: Path, patches: bool = False) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if patches:
        _write_patched(state, start, folder)
        _write_settings(module, read_config(start.folder / "config.json"), start, folder)
    elif not hasattr(module, "peft_config"):
        _write_whole(module, state, start, folder)
    elif can_stack(start, module):
        write_stacked(module, state, start, folder)
    elif start.base:
        # Nothing loads an adapter on an adapter, so the new one is merged too.
        from peft import get_peft_model

        fresh = get_peft_model(merged(load_weights(start, torch.float32)), module.peft_config["default"])
        fresh.load_state_dict(state, strict=False)
        both = merged(fresh)
        _write_whole(both, both.state_dict(), start, folder)
    else:
        config = module.peft_config["default"]
        config.base_model_name_or_path, config.revision = start.hub_id or start.path, start.revision
        config.target_modules = sorted(config.target_modules)
        module.save_pretrained(folder, state_dict=state, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)
    # Copied, not saved again, so that the prompt format is the start's to the byte.
    for pattern in (*TOKENIZER_FILES, "*.py") if start.trust.code else TOKENIZER_FILES:
        for path in start.tokenizer_folder.glob(pattern):
            shutil.copyfile(path, folder / path.name)
    for path in start.weights_folder.glob(PROCESSOR_FILES):
        shutil.copyfile(path, folder / path.name)


def _write_whole(module: Any, state: dict[str, torch.Tensor], start: ModelFiles, folder: Path) -> None:
    from transformers import GenerationConfig

    # transformers refuses to save many published generation settings; the start's file is copied instead.
    module.generation_config = GenerationConfig()
    module.save_pretrained(folder, state_dict=state, max_shard_size=_SHARD_SIZE)
    # The start's own configuration keeps the folder readable by the transformers releases that read the start.
    original, saved = read_config(start.weights_folder / "config.json"), read_config(folder / "config.json")
    _write_settings(module, original if original["model_type"] == saved["model_type"] else saved, start, folder)


def _write_patched(trained: dict[str, torch.Tensor], start: ModelFiles, folder: Path) -> None:
    """Frozen weights stay as the start saved them, and a file that holds no others is shared with it."""
    # A user's own file could be overwritten in place, and the checkpoint with it.
    is_lasting = bool(start.hub_id) or start.folder.parent == folder.parent
    for path in start.weights:
        if changed := trained.keys() & read_shapes(path).keys():
            tensors = load_file(path) | {name: trained[name].clone() for name in changed}
            save_file(tensors, folder / path.name, {"format": "pt"})
        elif is_lasting and path.stat().st_dev == folder.stat().st_dev and os.access(path, os.W_OK):
            link_file(path, folder / path.name, folder.parent.parent / "digests")
        else:
            shutil.copyfile(path, folder / path.name)
    for index in start.folder.glob("model.safetensors.index.json"):
        shutil.copyfile(index, folder / index.name)


def _write_settings(module: Any, config: dict[str, Any], start: ModelFiles, folder: Path) -> None:
    (folder / "generation_config.json").unlink(missing_ok=True)
    if (settings := start.weights_folder / "generation_config.json").exists():
        shutil.copyfile(settings, folder / settings.name)
    if start.quantization == "fp8":
        config.pop("quantization_config", None)
    config |= {key: "float32" for key in ("dtype", "torch_dtype") if key == "dtype" or key in config}
    if module.get_output_embeddings().weight is not module.get_input_embeddings().weight and config.get(
        "tie_word_embeddings", True
    ):
        config["tie_word_embeddings"] = False
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
