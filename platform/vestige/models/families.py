"""What sets some families of models apart: a tower for images, experts, and a rotation that depends on the length."""

import re
from collections.abc import Mapping
from typing import Any

from vestige.models.files import ModelFiles, read_config
from vestige.models.saved import read_shapes

_TOWER = re.compile(r"(^|\.)(visual|vision_\w+)\.")
_EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")


def auto_class(files: ModelFiles) -> Any:
    """The class that loads it. A tower is loaded too, so that a checkpoint keeps it."""
    import transformers
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.from_pretrained(files.weights_folder, trust_remote_code=files.trust.code)
    if (
        not getattr(config, "vision_config", None)
        or config.is_encoder_decoder
        or type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    ):
        return AutoModelForCausalLM
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        has_tower = any(map(_TOWER.search, saved_names(files.base or files)))
        # An adapter fits only the class on which it was made.
        if not has_tower or (files.base and not any("language_model." in name for name in saved_names(files))):
            return AutoModelForCausalLM
    return transformers.AutoModelForImageTextToText


def saved_names(files: ModelFiles) -> list[str]:
    return [name for path in files.weights if path.stat().st_size for name in read_shapes(path)]


def has_experts(files: ModelFiles) -> bool:
    return any(map(_text_config(files).get, _EXPERT_COUNTS))


def longest_short_row(files: ModelFiles) -> int | None:
    """Under `longrope`, a row of more tokens has all its positions rotated in another way."""
    return short_row_limit(_text_config(files))


def short_row_limit(config: Mapping[str, Any]) -> int | None:
    """From a configuration as it was saved, by any release of transformers."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if not {"long_factor", "short_factor"} <= rope.keys():
        return None
    return config.get("original_max_position_embeddings") or rope.get("original_max_position_embeddings")


def _text_config(files: ModelFiles) -> Mapping[str, Any]:
    config = read_config(files.weights_folder / "config.json")
    return config.get("text_config") or config
