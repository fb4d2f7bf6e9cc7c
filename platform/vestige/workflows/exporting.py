"""Copies a run's unlearned model out of the store, with its evidence and by default with any adapter merged."""

import shutil
import uuid
from dataclasses import replace
from pathlib import Path

from vestige.core.console import say, warn
from vestige.core.errors import require, some
from vestige.core.files import make_folder, read_versioned, write_json
from vestige.models.files import MANIFEST, ModelFiles, digest_model, locate
from vestige.models.spec import Trust
from vestige.results.evidence.page import read_evidence, write_evidence
from vestige.results.evidence.weights import describe_weights, stray_files
from vestige.results.folder import EVIDENCE, EVIDENCE_PAGE, REQUESTS, SIGNATURE
from vestige.results.summary import read_summary
from vestige.training.lineage import MANIFEST_FORMAT, Removed, record_of
from vestige.training.manifest import require_whole


def export_model(run: Path, target: Path, merges: bool = True) -> None:
    summary = read_summary(run)
    if summary.seeds:
        run = replace(summary, path=str(run)).shown_folder
        summary = read_summary(run)
    if summary.best and summary.best.results:
        run = run / "trials" / Path(summary.best.results).name
        summary = read_summary(run)
    models = summary.models
    require("unlearned" in models, f"The run in {run} has no unlearned model.")
    require(
        not target.exists() or (target.is_dir() and not any(target.iterdir())),
        f"{target} is not an empty folder. Choose another, so that nothing is overwritten.",
    )
    files = locate(models["unlearned"].path, trust=Trust(**models["unlearned"].trust or {}))
    for each in filter(None, [files, files.base]):
        require_whole(each.folder)
    recorded = models["unlearned"].digest
    require(
        digest_model(files, None) == recorded,
        f"The model in {files.path} is no longer the one that this run tested. Run the job again.",
    )
    make_folder(target.parent, "the folder to export to", private=False)
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        if files.base and merges:
            from vestige.training.saving import save_merged

            save_merged(files, draft)
        else:
            _copy_model(files, draft)
        if (files.folder / MANIFEST).exists():
            _hand_on_manifest(files, draft, target)
        if summary.audit and (run / EVIDENCE).exists():
            _add_evidence(run, draft, files.trust if files.base and merges else None)
        for weights in draft.glob("*.safetensors"):
            # Their library writes them for the owner alone, and a server may run as another user.
            shutil.copymode(next(draft.glob("*config.json")), weights)
        draft.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    if (verdict := summary.verdict) != "forgotten":
        warn(f"The audit's verdict on this model is {verdict}." if verdict else "This model has not been audited.")
    elif not (target / EVIDENCE).exists():
        warn(f"{run} has no {EVIDENCE}. Run the job again to get one.")


def _copy_model(files: ModelFiles, copy: Path) -> None:
    """A trainer's folder can also hold earlier checkpoints, or the data."""
    if strays := stray_files(files):
        say(f"The copy leaves out what is no part of the model: {some(strays)}.")
    skipped = {*strays, EVIDENCE, EVIDENCE_PAGE, SIGNATURE}
    for path in files.folder.rglob("*"):
        if path.is_file() and (name := path.relative_to(files.folder).as_posix()) not in skipped:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy / name)


def _hand_on_manifest(files: ModelFiles, copy: Path, target: Path) -> None:
    """The copy says that people were removed, and nothing of who they or anyone else are."""
    manifest = read_versioned(files.folder / MANIFEST, MANIFEST_FORMAT, ["removed"])
    manifest.pop("files", None)
    start, removed = manifest.get("start", {}), Removed.from_model(files)
    # The next request retrains from the same base. Any other start is a model that knew the data.
    is_from_base = manifest.get("method", {}).get("class", "").startswith("Learn") and not manifest.get("inherited")
    manifest |= {"format": MANIFEST_FORMAT, "trained_on": [], "inherited": [], "removed": Removed().as_record()}
    manifest["start"] = start if is_from_base else {"digest": start.get("digest")}
    if removed != Removed() and not removed.lost:
        manifest["record"] = uuid.uuid4().hex
        record = {"format": MANIFEST_FORMAT, "record": manifest["record"], "removed": removed.to_hand_on().as_record()}
        write_json(record_of(target), record, private=True)
    write_json(copy / MANIFEST, manifest)


def _add_evidence(run: Path, copy: Path, merged_with: Trust | None) -> None:
    merged = merged_with and describe_weights(locate(str(copy), trust=merged_with), None)
    # The run's own evidence must know the merged weights too.
    for file in [run / EVIDENCE, *run.glob(f"{REQUESTS}/*/{EVIDENCE}")] if merged else ():
        evidence = read_evidence(file)
        if evidence["model"]:
            write_evidence(evidence | {"model": evidence["model"] | {"merged": merged}}, file.parent)
    for name in (EVIDENCE, EVIDENCE_PAGE):
        shutil.copyfile(run / name, copy / name)
