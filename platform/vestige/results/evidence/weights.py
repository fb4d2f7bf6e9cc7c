"""Which weights the evidence is about, and whether a folder holds them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vestige.core.errors import InputError, some
from vestige.models.files import ModelFiles, digest_file, digest_model, locate
from vestige.models.spec import Trust


def describe_weights(files: ModelFiles, memos: Path | None) -> dict[str, Any]:
    """`digest` also covers the configuration and the tokenizer."""
    sums = {path.name: digest_file(path, memos) for path in files.weights}
    if files.base:
        sums |= {f"base/{path.name}": digest_file(path, memos) for path in files.base.weights}
    return {"digest": digest_model(files, memos), "sha256": sums, "trust": vars(files.trust)}


def why_not_verified(evidence: Mapping[str, Any], model: str) -> str | None:
    if evidence["verdict"] != "forgotten":
        return f"The verdict is {evidence['verdict']}, and not forgotten."
    if not (audited := evidence["model"]):
        return "The evidence names no weights: the model was behind an API, or its checkpoint was not kept."
    try:
        found = describe_weights(locate(model, trust=Trust(**audited["trust"])), None)
    except InputError as error:
        return str(error)
    forms = [audited, *filter(None, [audited.get("merged")])]
    if any(found["digest"] == form["digest"] for form in forms):
        return None
    if any(found["sha256"] == form["sha256"] for form in forms):
        return f"{model} has the audited weights, but another configuration or tokenizer."
    known = {each for form in forms for each in form["sha256"].items()}
    other = [name for name, value in found["sha256"].items() if (name, value) not in known]
    return f"{model} is not the audited model: " + (
        f"{some(other)} is not as audited." if other else "it lacks a file."
    )
