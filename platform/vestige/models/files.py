"""Finds a model's files, and digests them. No weights are loaded here."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vestige.core.digests import digest
from vestige.core.errors import InputError, first_line, require
from vestige.core.files import atomically, sha256_of
from vestige.core.locations import is_hub_id
from vestige.models.saved import require_same_pickles, weight_files
from vestige.models.spec import UNTRUSTED, ModelSpec, Trust
from vestige.store.paths import S3, StorePath

MANIFEST = "vestige.json"
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
_PICKLES = ["*model*.bin"]
_OTHER_FORMATS = [
    "consolidated*",
    *(f"{folder}/*" for folder in ("original", "onnx", "openvino", "runs", "checkpoint*")),
]
TOKENIZER_FILES = (
    "tokenizer*",
    "chat_template*",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "*.model",
)
PROCESSOR_FILES = "*processor_config.json"
_DIGESTED = ("*.safetensors", "*config.json", "modules.json", "[0-9]_*/*", *TOKENIZER_FILES)
_CHECKED: dict[tuple[str, str | None, bool, Trust], Path] = {}


@dataclass(frozen=True)
class ModelFiles:
    """A folder that transformers loads: whole weights, or an adapter and its `base`."""

    path: str
    hub_id: str | None = None
    revision: str | None = None
    base: "ModelFiles | None" = None
    remote: StorePath | None = None
    trust: Trust = UNTRUSTED
    tokenizer: "ModelFiles | None" = None
    """If it is named apart from the weights."""
    with_weights: bool = True
    """Whether a hub model's were downloaded too."""

    @property
    def folder(self) -> Path:
        """The folder on this node. A model on the hub or on S3 is downloaded to each node that needs it."""
        if self.remote:
            return self.remote.fetch_once()
        if self.hub_id:
            # A folder that is there may be one that another worker is still filling.
            return _downloaded(self.hub_id, self.revision, self.with_weights, self.trust)
        return Path(self.path)

    @property
    def weights_folder(self) -> Path:
        return (self.base or self).folder

    @property
    def tokenizer_folder(self) -> Path:
        if self.tokenizer:
            return self.tokenizer.folder
        return self.folder if any(self.folder.glob("tokenizer*")) else self.weights_folder

    @property
    def weights(self) -> list[Path]:
        """Its own files of weights. A hub model that was only checked has none yet."""
        return weight_files(self.folder, self.trust.pickles)

    @property
    def loading(self) -> dict[str, Any]:
        """Arguments of transformers' `from_pretrained`."""
        return {"use_safetensors": None if self.trust.pickles else True, "trust_remote_code": self.trust.code}

    @property
    def quantization(self) -> str | None:
        """The method by which its whole weights were quantised."""
        return (read_config(self.weights_folder / "config.json").get("quantization_config") or {}).get("quant_method")

    @property
    def adapter_config(self) -> dict[str, Any]:
        return read_config(self.folder / "adapter_config.json")


def locate(location: str, revision: str | None = None, weights: bool = True, trust: Trust = UNTRUSTED) -> ModelFiles:
    """With `weights` false, only the small files of a hub model are downloaded."""
    hub_id = location if is_hub_id(location) else None
    remote = StorePath.of(location) if location.startswith(S3) else None
    folder = _download(hub_id, revision, weights, trust) if hub_id else remote.fetch() if remote else Path(location)
    require(folder.is_dir(), f"The model folder {location} does not exist.")
    has_weights, base = bool(weight_files(folder, trust.pickles)), None
    if (folder / "adapter_config.json").exists():
        base = _locate_base(remote or StorePath.of(folder), weights, trust)
    else:
        require((folder / "config.json").exists(), f"{location} is not a model: it has no config.json.")
    require(
        has_weights or (hub_id is not None and not weights),
        f"{location} has no weights in the safetensors format. "
        "Pickled weights can run code, and load only with allow_pickle: true.",
    )
    return ModelFiles(str(folder), hub_id, folder.name if hub_id else None, base, remote, trust, None, weights)


def files_of(spec: ModelSpec, weights: bool = True) -> ModelFiles:
    files = locate(spec.path, spec.revision, weights, spec.trust)
    if not spec.tokenizer:
        return files
    hub_id = spec.tokenizer if is_hub_id(spec.tokenizer) else None
    folder = _download(hub_id, None, False, spec.trust) if hub_id else Path(spec.tokenizer)
    require(any(folder.glob("tokenizer*")), f"The tokenizer {spec.tokenizer} has no tokenizer files.")
    return replace(
        files, tokenizer=ModelFiles(str(folder), hub_id, hub_id and folder.name, trust=spec.trust, with_weights=False)
    )


def require_meant(files: ModelFiles, ancestor: ModelFiles | None, memos: Path | None) -> None:
    """Refuses a model where other weights may be meant. `ancestor` is the one from which it should descend."""
    for each in filter(None, [files, files.base]):
        if not each.hub_id:
            require_same_pickles(each.folder)
    if files.base and ancestor:
        known = [each for each in (ancestor, ancestor.base) if each]
        require(
            files.base.path in (each.path for each in known)
            or digest_model(files.base, memos) in (digest_model(each, memos) for each in known),
            f"The adapter {files.path} would be applied to {files.base.hub_id or files.base.path}, as its "
            f"adapter_config.json says, and not to the job's model, {ancestor.hub_id or ancestor.path}. "
            "On a base that never knew the data, any adapter seems to have forgotten. Correct its "
            "base_model_name_or_path. If it was trained on that model, name that in the job: as `base` if it never "
            "saw the data, and else under `models`.",
        )


def read_config(path: Path) -> dict[str, Any]:
    try:
        config: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from error
    return config


def digested_files(files: ModelFiles) -> list[str]:
    """Their paths within the model's folder."""
    patterns = [*_DIGESTED, *(["*.py"] if files.trust.code else []), *(_PICKLES if files.trust.pickles else [])]
    paths = sorted({path for pattern in patterns for path in files.folder.glob(pattern) if path.is_file()})
    return [path.relative_to(files.folder).as_posix() for path in paths]


def digest_model(files: ModelFiles, memos: Path | None) -> str:
    """A digest of the weights, configuration and tokenizer, wherever they lie."""
    parts: dict[str, Any] = {name: digest_file(files.folder / name, memos) for name in digested_files(files)}
    if files.base:
        unplaced = {key: value for key, value in files.adapter_config.items() if key != "base_model_name_or_path"}
        parts |= {"adapter_config.json": unplaced, "base": digest_model(files.base, memos)}
    return digest(parts)


def digest_file(path: Path, memos: Path | None) -> str:
    if memos is None:
        return sha256_of(path)
    status = path.stat()
    if not (found := _recall(status, memos)):
        _remember(status, found := sha256_of(path), memos)
    return found


def link_file(source: Path, target: Path, memos: Path) -> None:
    """A hard link moves the file's change time, so its digest is carried over."""
    before = source.stat()
    found = _recall(before, memos)
    target.hardlink_to(source.resolve())
    if found and (after := target.stat()).st_mtime_ns == before.st_mtime_ns:
        _remember(after, found, memos)


def _memo(status: os.stat_result, memos: Path) -> Path:
    """It serves all of the file's names. The change time moves with every write, even one that restores the other."""
    return memos / digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def _recall(status: os.stat_result, memos: Path) -> str | None:
    found = memo.read_text(errors="replace") if (memo := _memo(status, memos)).exists() else ""
    return found if re.fullmatch("[0-9a-f]{64}", found) else None


def _remember(status: os.stat_result, found: str, memos: Path) -> None:
    if status.st_size > 2**24:
        # A store may be open to reading alone.
        with suppress(OSError), atomically(_memo(status, memos)) as draft:
            draft.write_text(found)


def _locate_base(place: StorePath, weights: bool, trust: Trust) -> ModelFiles:
    adapter = place.path
    config = read_config(adapter / "adapter_config.json")
    require(config.get("peft_type") == "LORA", f"{adapter} is a {config.get('peft_type')} adapter; only LoRA is read.")
    named = config.get("base_model_name_or_path") or ""
    require(bool(named), f"{adapter / 'adapter_config.json'} must name its base_model_name_or_path.")
    # In a store that was moved, the base is still the adapter's neighbour.
    neighbour = place.parent / Path(named).name
    if (place.is_remote or not Path(named).exists()) and (neighbour / MANIFEST).exists():
        named = str(neighbour)
    base = locate(
        str(Path(named).absolute()) if Path(named).exists() else named, config.get("revision"), weights, trust
    )
    require(base.base is None, f"{adapter} is an adapter on another adapter. Merge that one first.")
    return base


def _download(hub_id: str, revision: str | None, weights: bool, trust: Trust) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    if not weights:
        disable_progress_bars()
    patterns = [
        *_SMALL_FILES,
        *(["*.py"] if trust.code else []),
        *(["*.safetensors"] if weights else []),
        *(_PICKLES if weights and trust.pickles else []),
    ]
    try:
        folder = Path(
            snapshot_download(hub_id, revision=revision, allow_patterns=patterns, ignore_patterns=_OTHER_FORMATS)
        )
    except Exception as error:
        raise InputError(
            f"The model '{hub_id}' is no folder here, and the hub did not give it: {first_line(error)}"
        ) from error
    _CHECKED[hub_id, folder.name, weights, trust] = folder
    return folder


def _downloaded(hub_id: str, revision: str | None, weights: bool, trust: Trust) -> Path:
    """Each process has the hub's library check every file once."""
    folder = _CHECKED.get((hub_id, revision, weights, trust))
    return folder if folder and folder.exists() else _download(hub_id, revision, weights, trust)
