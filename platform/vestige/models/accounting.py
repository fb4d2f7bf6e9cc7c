"""Accounts for every saved tensor, on a model that has shapes and no values.

transformers and peft leave out a tensor that they cannot place, and make up one that is missing. Either gives another
model than the one that was trained, and that can look as if it had forgotten.
"""

import re
import warnings
from collections.abc import Collection
from typing import Any

import torch

from vestige.core.errors import InputError, first_line, require, some
from vestige.models.families import auto_class
from vestige.models.files import ModelFiles
from vestige.models.saved import Placeholder, read_shapes

# Heads for other tasks, towers for other inputs, and constants that older releases saved.
_HARMLESS = re.compile(
    r"(^|\.)(v_head|value_head|score|classifier|mtp|visual|(vision|audio)_\w+|embed_(vision|audio)|multi_modal\w+)\."
    r"|\.(inv_freq|masked_bias|position_ids|(attn|attention)\.bias)$"
)
# The others change the base as the adapter loads, in a way that depends on chance or on data.
_REPEATABLE_STARTS = (True, False, "gaussian", "orthogonal", "eva", "pissa", "olora")


def account_for(files: ModelFiles) -> list[str]:
    """Raises `InputError` unless all that affects the output is applied. Returns the names of the harmless extras."""
    base = files.base or files
    if not (base.weights and files.weights):
        return []
    with warnings.catch_warnings(action="ignore"):
        module, extras = _whole(base, files)
        return sorted([*extras, *(_adapter(files, module) if files.base else ())])


def require_applied(files: ModelFiles, module: Any, missing: Collection[str], unexpected: Collection[str]) -> None:
    require(
        not missing,
        f"{files.path} lacks the weights {some(sorted(missing), 3)}"
        + (f", and has {some(sorted(unexpected), 3)}, which fit nowhere in the model" if unexpected else "")
        + ". Save it again from the plain model: not compiled, wrapped or sharded.",
    )
    parts = {name for name, _ in module.named_modules()}

    def is_harmless(name: str) -> bool:
        top = name.removeprefix("base_model.model.").partition(".")[0]
        is_apart = top not in parts and top not in ("model", "base_model", "_orig_mod", "module")
        return "lora_" not in name and (bool(_HARMLESS.search(name)) or (is_apart and top.endswith("head")))

    left_out = sorted(name for name in unexpected if not is_harmless(name))
    require(
        not left_out,
        f"{files.path} has the weights {some(left_out, 3)}, for which its configuration has no place, so they would "
        "be left out. Correct the configuration, or save the model again.",
    )


def _whole(files: ModelFiles, adapted: ModelFiles) -> tuple[Any, Collection[str]]:
    from transformers import AutoConfig
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    saved, code = _empty_tensors(files), files.trust.code
    try:
        config = AutoConfig.from_pretrained(files.folder, trust_remote_code=code)
        with torch.device("meta"):
            empty = auto_class(adapted).from_config(config, trust_remote_code=code)
        if getattr(config, "quantization_config", None):
            # Its layers are made by the library that quantised it. They are accounted for as they load.
            return empty, []
        # transformers renames and fuses the tensors of many families, so it must place them itself.
        module, report = type(empty).from_pretrained(
            None,
            config=empty.config,
            state_dict=saved,
            device_map="meta",
            use_kernels=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    except Exception as error:
        raise InputError(
            f"{files.path} is not a causal language model that transformers knows: {first_line(error)}"
        ) from error
    misshapen = sorted(name for name, *_ in report["mismatched_keys"])
    if len(misshapen) == len(saved):
        raise Placeholder(f"{files.path} has no weights of the shapes that its config.json gives. Correct that.")
    require(not misshapen, f"{files.path}: {some(misshapen, 3)} have other shapes than config.json says. Correct it.")
    require_applied(files, module, report["missing_keys"], report["unexpected_keys"])
    return module, report["unexpected_keys"]


def _adapter(files: ModelFiles, module: Any) -> Collection[str]:
    from peft import PeftConfig, PeftModel, set_peft_model_state_dict

    settings = files.adapter_config
    saved = _empty_tensors(files) if files.weights[0].stat().st_size else {}
    merge = "Merge it into its base with peft, and give that model."
    for key in ("alora_invocation_tokens", "layer_replication"):
        require(not settings.get(key), f"The adapter {files.path} uses {key}, which Vestige cannot apply.")
    start = settings.get("init_lora_weights", True)
    require(start in _REPEATABLE_STARTS, f"The adapter {files.path} began as {start}, which changed its base. {merge}")
    empty = [name for name, tensor in saved.items() if not tensor.numel()]
    require(
        bool(saved) and not empty,
        f"The adapter {files.path} holds no values, as after DeepSpeed's ZeRO-3. Gather them, and save it again.",
    )
    try:
        config = PeftConfig.from_pretrained(str(files.folder))
        config.init_lora_weights = False
        with torch.device("meta"):
            adapted = PeftModel(module, config, low_cpu_mem_usage=True)
        report = set_peft_model_state_dict(adapted, saved, low_cpu_mem_usage=True)
    except Exception as error:
        mismatch = re.search(r"size mismatch for (\S+):", str(error))
        cause = f"{mismatch[1]} has another shape, as after adding tokens" if mismatch else first_line(error)
        raise InputError(f"The adapter {files.path} does not fit its base: {cause}. {merge}") from error
    own = [name for name in report.missing_keys if re.search(r"\.default(\.|$)", name)]
    require_applied(files, module, own, report.unexpected_keys)
    return list(report.unexpected_keys)


def _empty_tensors(files: ModelFiles) -> dict[str, torch.Tensor]:
    shapes = {name: shape for path in files.weights for name, shape in read_shapes(path).items()}
    return {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}
