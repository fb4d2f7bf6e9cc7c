"""Adds an adapter into its base one tensor at a time, so that the host never holds the whole model in fp32."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from vestige.models.families import saved_names
from vestige.models.files import ModelFiles
from vestige.models.network import load_weights, merged
from vestige.models.saved import is_all_bfloat16

_LOW_RANK_IN_A_LAYER = re.compile(r"\.\d+\..*lora_[AB]\.weight$")


class Merging:
    """`module` is the base, mapped from its files in their own number type. `weight` adds what the adapter changes."""

    def __init__(self, files: ModelFiles) -> None:
        self._adapters: dict[nn.Parameter, list[Any]] = {}
        if files.base and not only_adds(files):
            self.module = merged(load_weights(files, torch.float32))
            return
        is_half = all(map(is_all_bfloat16, (files.base or files).weights))
        self.module = load_weights(files, torch.bfloat16 if is_half else torch.float32)
        if files.base:
            from peft.tuners.lora import LoraLayer

            for part in self.module.modules():
                if isinstance(part, LoraLayer):
                    adapted = getattr(part.get_base_layer(), getattr(part, "parameter_name", "weight"))
                    self._adapters.setdefault(adapted, []).append(part)
            self.module = self.module.unload()

    @torch.no_grad()
    def weight(self, saved: nn.Parameter) -> Tensor:
        """One of the module's weights, in fp32 and with the adapter."""
        weight = saved.data.float()
        for adapter in self._adapters.get(saved, ()):
            weight = weight + adapter.get_delta_weight("default")
        return weight


class SavedWeights(Mapping[str, Tensor]):
    """Some weights of a saved model, in fp32 on the CPU. Each is made when it is asked for."""

    def __init__(self, files: ModelFiles, names: Collection[str]) -> None:
        self._merging = Merging(files)
        own = {_without_tower(name): w for name, w in self._merging.module.named_parameters(remove_duplicate=False)}
        self._saved = {name: own[_without_tower(name)] for name in names if _without_tower(name) in own}
        self.shapes = {name: weight.shape for name, weight in self._saved.items()}

    def __getitem__(self, name: str) -> Tensor:
        return self._merging.weight(self._saved[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._saved)

    def __len__(self) -> int:
        return len(self._saved)


def only_adds(adapter: ModelFiles) -> bool:
    """Other adapters replace or rescale weights, or change the base as they load."""
    is_plain = adapter.adapter_config.get("init_lora_weights", True) in (True, False, "gaussian")
    return is_plain and not adapter.quantization and all(map(_LOW_RANK_IN_A_LAYER.search, saved_names(adapter)))


def _without_tower(name: str) -> str:
    """Its name in the same model as saved without a tower for images."""
    return name.replace("language_model.", "")
