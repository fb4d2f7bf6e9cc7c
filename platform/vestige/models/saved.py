"""The weight files of a model's folder, read without loading the model."""

import json
import mmap
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from safetensors import safe_open

from vestige.core.errors import InputError, first_line, require, some

Shapes = dict[str, tuple[int, ...]]
_ADAPTER = ("adapter_model.safetensors", "adapter_model.bin")
_WHOLE = {".safetensors": "model", ".bin": "pytorch_model"}


class Placeholder(InputError):
    """The weights are none of this model's. Its plan can still be checked."""


def weight_files(folder: Path, pickles: bool) -> list[Path]:
    """Those that transformers or peft would load. A folder in which others could be meant is refused."""
    if (folder / "adapter_config.json").exists():
        merged = [path.name for suffix, stem in _WHOLE.items() for path in sorted(folder.glob(f"{stem}*{suffix}"))]
        require(
            not merged,
            f"{folder} holds both an adapter (adapter_config.json) and whole weights ({some(merged, 2)}). "
            "Move one of them out of the folder.",
        )
        return [path for name in _ADAPTER[: 1 + pickles] if (path := folder / name).exists()][:1]
    lost = [name for name in _ADAPTER if (folder / name).exists()]
    require(not lost, f"{folder} holds {some(lost)}, but no adapter_config.json. Add that, or move the adapter out.")
    return _one_set(folder, ".safetensors") or (_one_set(folder, ".bin") if pickles else [])


def require_same_pickles(folder: Path) -> None:
    """Beside safetensors, they are often the same weights, but may be later ones. Nothing is unpickled to tell."""
    pickles = sorted([*folder.glob("pytorch_model*.bin"), *folder.glob("adapter_model.bin")])
    if not pickles:
        return
    storages = set()
    for path in filter(zipfile.is_zipfile, pickles):
        with zipfile.ZipFile(path) as archive:
            storages |= {(member.file_size, member.CRC) for member in archive.infolist()}
    for path in weight_files(folder, pickles=False):
        for name, values in _tensors(path):
            require(
                (len(values), zlib.crc32(values)) in storages or any(_holds(each, values) for each in pickles),
                f"{folder} holds two sets of weights: {path.name} and {some((p.name for p in pickles), 2)} differ in "
                f"{name}. One was saved later. Remove the set that is not meant.",
            )


def read_shapes(path: Path) -> Shapes:
    if not path.stat().st_size:
        raise Placeholder(f"{path} is empty. Copy or save the model again.")
    try:
        if path.suffix == ".bin":
            import torch

            return {name: tuple(each.shape) for name, each in torch.load(path, "meta", weights_only=True).items()}
        with safe_open(path, "np") as file:
            return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    except Exception as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). Copy or save the model again.") from error


def is_all_bfloat16(path: Path) -> bool:
    if path.suffix != ".safetensors":
        return False
    with safe_open(path, "np") as file:
        return all(file.get_slice(name).get_dtype() == "BF16" for name in file.keys())  # noqa: SIM118


def _tensors(path: Path) -> Iterator[tuple[str, bytes]]:
    import torch

    # A damaged file gets its own message.
    names = read_shapes(path) if path.stat().st_size else {}
    for name in names:
        with safe_open(path, "pt") as file:
            yield name, file.get_tensor(name).reshape(-1).view(torch.uint8).numpy().tobytes()


def _holds(path: Path, values: bytes) -> bool:
    """For torch's older format, and for tensors that share a storage."""
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(values) >= 0


def _one_set(folder: Path, suffix: str) -> list[Path]:
    stem = _WHOLE[suffix]
    single, index = folder / f"{stem}{suffix}", folder / f"{stem}{suffix}.index.json"
    shards = sorted(folder.glob(f"{stem}-*-of-*{suffix}"))
    if single.exists():
        require(
            not shards,
            f"{folder} holds two sets of weights, {single.name} and the shards {some((p.name for p in shards), 2)}. "
            "One was saved over the other. Remove the set that is not meant.",
        )
        return [single]
    if not index.exists():
        require(not shards, f"{folder} holds shards of weights, but no {index.name}. Copy or save the model again.")
        return []
    try:
        listed = [folder / name for name in sorted({*json.loads(index.read_bytes())["weight_map"].values()})]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{index} is damaged ({first_line(error)}). Copy or save the model again.") from error
    absent = [path.name for path in listed if not path.exists()]
    require(len(absent) in (0, len(listed)), f"{folder} lacks the shards {some(absent)}. Copy the model again.")
    return [] if absent else listed
