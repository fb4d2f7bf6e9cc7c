"""What a model's folder says about how it was trained. Nothing in it is run."""

import io
import math
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from vestige.core.errors import InputError, first_line, require, some
from vestige.models.files import ModelFiles, read_config
from vestige.models.saved import read_shapes
from vestige.training.settings import Lora

STATE, ARGUMENTS = "trainer_state.json", "training_args.bin"
_MOST_BYTES = 2**20
_OTHER_SHAPES = (
    *("use_dora", "rank_pattern", "alpha_pattern", "modules_to_save", "trainable_token_indices"),
    *("lora_bias", "layer_replication", "alora_invocation_tokens"),
)


class _Inert:
    """Stands in for every class and function that a pickle names."""

    def __init__(self, *_: Any, **__: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type("Inert", (_Inert,), {})


def trainer_arguments(folder: Path) -> dict[str, float]:
    """The numbers among transformers' `TrainingArguments`."""
    if not (path := _trainers(folder, ARGUMENTS)):
        return {}
    try:
        with zipfile.ZipFile(path) as archive:
            (name,) = (each for each in archive.namelist() if each.endswith("data.pkl"))
            state = _Reader(io.BytesIO(archive.open(name).read(_MOST_BYTES))).load().state
        return {key: value for key, value in state.items() if type(value) in (int, float)}
    except Exception as error:
        raise InputError(
            f"Cannot read {path}: {first_line(error)}. Move it away, and the recipe is inferred."
        ) from error


def trainer_state(folder: Path) -> dict[str, Any]:
    return read_config(path) if (path := _trainers(folder, STATE)) else {}


def _trainers(folder: Path, name: str) -> Path | None:
    """Beside the weights, or else in the last checkpoint."""
    saved = sorted(folder.glob(f"checkpoint-*/{name}"), key=lambda path: (len(path.parent.name), path.parent.name))
    return next((path for path in (folder / name, *saved[-1:]) if path.is_file()), None)


def base_on_the_card(files: ModelFiles) -> str | None:
    """A merge names several, and has no one base."""
    from huggingface_hub import ModelCard

    with suppress(OSError, ValueError):
        if files.hub_id or (files.folder / "README.md").is_file():
            named = ModelCard.load(
                files.hub_id or files.folder / "README.md", ignore_metadata_errors=True
            ).data.base_model
            bases = [named] if isinstance(named, str) else named or []
            return str(bases[0]) if len(bases) == 1 else None
    return None


def adapter_shape(files: ModelFiles) -> dict[str, Any]:
    """The training settings that give an adapter of the same shape."""
    config = files.adapter_config
    other = [key for key in _OTHER_SHAPES if config.get(key)] + (
        ["bias"] if config.get("bias", "none") != "none" else []
    )
    require(
        not other,
        f"The adapter {files.path} has {some(other)}, which Vestige cannot train. Retrain it with your own script on "
        "what `vestige clean` writes, give another shape as unlearn.lora, or use unlearn=blend.",
    )
    names = [name.partition(".lora_")[0].split(".") for path in files.weights for name in read_shapes(path)]
    named = config.get("target_modules")
    modules = {"experts" if "experts" in parts else parts[-1] for parts in names} or (isinstance(named, list) and named)
    layers = {int(part) for parts in names for part in [*filter(str.isdigit, parts)][:1]}
    shape = read_config(files.weights_folder / "config.json")
    is_everywhere = len(layers) in (
        0,
        (shape.get("text_config") or shape).get("num_hidden_layers", shape.get("n_layer")),
    )
    alpha = config["lora_alpha"] * (math.sqrt(config["r"]) if config.get("use_rslora") else 1.0)
    lora = Lora(config["r"], alpha, tuple(sorted(modules)) if modules else None)
    return {"lora": lora} | ({} if is_everywhere else {"layers": tuple(sorted(layers))})


def saved_type(files: ModelFiles) -> dict[str, Any]:
    from safetensors import safe_open

    kinds = set()
    for path in (path for path in files.weights[:1] if path.suffix == ".safetensors"):
        with safe_open(path, "np") as weights:
            kinds = {weights.get_slice(name).get_dtype() for name in weights.keys()}  # noqa: SIM118
    name = {"BF16": "bfloat16", "F16": "float16"}.get(kinds.pop()) if len(kinds) == 1 else None
    return {"save_as": name} if name else {}
