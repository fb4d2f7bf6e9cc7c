"""What is found out about a language model before any work, without loading its weights."""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import safe_open

from vestige.core.digests import digest
from vestige.core.errors import some
from vestige.core.files import read_finished, write_json
from vestige.core.provenance import code_digest
from vestige.models.families import longest_short_row, saved_names
from vestige.models.files import ModelFiles, read_config
from vestige.models.model import Model
from vestige.models.renderer import Renderer
from vestige.models.saved import read_shapes

_PLAIN_LORA = re.compile(r"base_model\.model\.model\.layers\.\d+\.(self_attn|mlp)\.\w+_proj\.lora_[AB]\.weight")
_BEYOND_VLLM = ("use_dora", "rank_pattern", "alpha_pattern", "modules_to_save", "target_parameters", "lora_bias")
_LARGEST_RANK = 512


@dataclass(frozen=True)
class Inspection:
    frame: str = ""
    """See `Model.frame`."""
    why_no_vllm: str | None = None


def inspect_model(model: Model, renderer: Renderer) -> Inspection:
    """Raises `InputError` for a model that cannot be run as it was saved."""
    from vestige.models.accounting import account_for

    return Inspection(renderer.frame, _why_no_vllm(model, account_for(model.files)))


def _recall(model: Model, memos: Path) -> Inspection | None:
    found = read_finished(_memo(model, memos), 1, ["inspection"])
    return Inspection(**found["inspection"]) if found else None


def inspect_once(model: Model, memos: Path) -> Inspection:
    """Inspecting imports transformers, which a run that finds all its work in the store does not need."""
    if not (found := _recall(model, memos)):
        found = inspect_model(model, Renderer.of(model))
        with suppress(OSError):
            write_json(_memo(model, memos), {"format": 1, "inspection": asdict(found)})
    return found


def _memo(model: Model, memos: Path) -> Path:
    return memos / digest("inspection", model.identity, [path.name for path in model.files.weights], code_digest())


def _why_no_vllm(model: Model, extras: list[str]) -> str | None:
    """vLLM has a loader of its own, which is given only what it is known to apply as transformers and peft do."""
    files, base = model.files, model.files.base or model.files
    config = read_config(base.folder / "config.json")
    if model.has_two_rotations:
        return f"vLLM would rotate its short rows as long ones, unless max_length is {longest_short_row(files)} or less"
    if heads := [name for name in extras if re.search(r"(head|score|classifier)\.", name)]:
        return f"it has the further weights {some(heads, 2)}"
    if len(base.weights) == 1 and (others := {*base.folder.glob("*.safetensors")} - {*base.weights}):
        return f"vLLM would also load {some(sorted(path.name for path in others), 2)}"
    if _has_a_head_of_its_own(base):
        return "its config.json ties the head to the embeddings, and its weights do not"
    if not files.base:
        return None
    adapter = files.adapter_config
    if used := [key for key in _BEYOND_VLLM if adapter.get(key)]:
        return f"its adapter uses {some(used)}"
    if adapter.get("init_lora_weights", True) not in (True, False, "gaussian"):
        return f"its adapter began as {adapter['init_lora_weights']}"
    names = saved_names(files)
    is_plain = all(map(_PLAIN_LORA.fullmatch, names)) and all(path.suffix != ".bin" for path in files.weights)
    if not is_plain or "text_config" in config or adapter.get("bias", "none") != "none" or adapter["r"] > _LARGEST_RANK:
        return "its adapter is more than a plain LoRA on the layers' projections"
    return None


def _has_a_head_of_its_own(files: ModelFiles) -> bool:
    """Though its configuration says that the head is the embeddings."""
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(files.folder, trust_remote_code=files.trust.code)
    found = [
        (path, name)
        for path in files.weights
        for name in read_shapes(path)
        if path.suffix == ".safetensors" and re.search(r"(lm_head|embed_tokens|wte)\.weight$", name)
    ]
    if not getattr(config, "tie_word_embeddings", False) or len(found) != 2:
        return False
    with safe_open(found[0][0], "pt") as first, safe_open(found[1][0], "pt") as second:
        return not first.get_tensor(found[0][1]).equal(second.get_tensor(found[1][1]))
