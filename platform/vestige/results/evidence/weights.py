"""Which weights the evidence is about, and whether a folder holds them."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from vestige.core.errors import InputError, some
from vestige.models.files import MANIFEST, ModelFiles, digest_file, digest_model, digested_files, locate, read_config
from vestige.models.spec import Trust
from vestige.results.folder import EVIDENCE, EVIDENCE_PAGE, SIGNATURE

_INDEX = "*.index.json"
_NO_WEIGHTS_OR_DATA = (
    *(EVIDENCE, EVIDENCE_PAGE, SIGNATURE, MANIFEST, _INDEX, "*.tiktoken"),
    *("README*", "LICEN[CS]E*", "NOTICE*", "USE_POLICY*", ".gitattributes", ".gitignore"),
    *("training_args.bin", "trainer_state.json", "all_results.json", "train_results.json", "eval_results.json"),
)
_DOWNLOAD_NOTES = ".cache/huggingface/"


def describe_weights(files: ModelFiles, memos: Path | None) -> dict[str, Any]:
    """`digest` also covers the configuration and the tokenizer."""
    sums = {path.name: digest_file(path, memos) for path in files.weights}
    if files.base:
        sums |= {f"base/{path.name}": digest_file(path, memos) for path in files.base.weights}
    return {"digest": digest_model(files, memos), "sha256": sums, "trust": vars(files.trust)}


def stray_files(files: ModelFiles) -> list[str]:
    """Those in the model's folder, at any depth, that no audit tests and that could hold other weights or data."""
    own, strays = set(digested_files(files)), []
    for path in sorted(files.folder.rglob("*")):
        name = path.relative_to(files.folder).as_posix()
        is_harmless = path.parent == files.folder and any(fnmatchcase(name, each) for each in _NO_WEIGHTS_OR_DATA)
        if (path.is_symlink() or not path.is_dir()) and not (
            name in own or is_harmless or name.startswith(_DOWNLOAD_NOTES)
        ):
            strays.append(name)
    return strays


def why_not_verified(evidence: Mapping[str, Any], model: str) -> str | None:
    """None if the evidence says `forgotten`, and the folder holds the audited model and nothing else."""
    try:
        return _why_not_forgotten(evidence) or _why_not_audited(evidence["model"], model)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The evidence is not as Vestige wrote it: {error!r}.") from error


def _why_not_forgotten(evidence: Mapping[str, Any]) -> str | None:
    if evidence["verdict"] != "forgotten":
        return f"The verdict is {evidence['verdict']}, and not forgotten."
    # Luck singles out some of a large group.
    flagged = [id_ for id_, own in evidence["subjects"].items() if own["verdict"] != "forgotten"]
    if flagged != (evidence.get("flagged", []) if len(evidence["subjects"]) > 1 else []) or not evidence[
        "sentence"
    ].startswith("Forgotten"):
        return "The evidence was changed: its verdict is forgotten, and its other parts say otherwise."
    return None


def _why_not_audited(audited: Mapping[str, Any] | None, model: str) -> str | None:
    if not audited:
        return "The evidence names no weights: the model was behind an API, or its checkpoint was not kept."
    try:
        files = locate(model, trust=Trust(**audited["trust"]))
        found = describe_weights(files, None)
    except InputError as error:
        return str(error)
    forms = [audited, *filter(None, [audited.get("merged")])]
    if any(found["digest"] == form["digest"] for form in forms):
        return _why_not_alone(files, model)
    if any(found["sha256"] == form["sha256"] for form in forms):
        return f"{model} has the audited weights, but another configuration or tokenizer."
    known = {each for form in forms for each in form["sha256"].items()}
    other = [name for name, value in found["sha256"].items() if (name, value) not in known]
    return f"{model} is not the audited model: " + (
        f"{some(other)} is not as audited." if other else "it lacks a file."
    )


def _why_not_alone(files: ModelFiles, model: str) -> str | None:
    for each in filter(None, [files, files.base]):
        for index in each.folder.glob(_INDEX):
            if others := set(read_config(index)["weight_map"].values()) - set(digested_files(each)):
                return f"{index} loads {some(sorted(others))}, which the audit did not test."
    if strays := stray_files(files):
        return f"{model} also holds {some(strays)}, which the audit did not test. Move that out of the folder."
    return None
