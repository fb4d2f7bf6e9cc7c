"""Copies a run's unlearned model out of the store, with any adapter merged."""

import shutil
import uuid
from pathlib import Path

from vestige.core.errors import require
from vestige.core.files import make_folder, read_versioned, write_json
from vestige.models.files import MANIFEST, digest_model, locate
from vestige.models.spec import Trust
from vestige.results.summary import read_summary
from vestige.training.lineage import MANIFEST_FORMAT
from vestige.training.manifest import require_whole


def export_model(run: Path, target: Path) -> None:
    summary = read_summary(run)
    if summary.get("sweep", {}).get("best") is not None:
        summary = read_summary(run / "trials" / Path(summary["trials"][summary["sweep"]["best"]]["results"]).name)
    models = summary["models"]
    require("unlearned" in models, f"The run in {run} has no unlearned model.")
    require(
        not target.exists() or (target.is_dir() and not any(target.iterdir())),
        f"{target} is not an empty folder. Choose another, so that nothing is overwritten.",
    )
    files = locate(models["unlearned"]["path"], trust=Trust(**models["unlearned"].get("trust", {})))
    for each in filter(None, [files, files.base]):
        require_whole(each.folder)
    recorded = models["unlearned"]["digest"]
    require(
        digest_model(files, None) == recorded,
        f"The model in {files.path} is no longer the one that this run tested. Run the job again.",
    )
    make_folder(target.parent, "the folder to export to", private=False)
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        if files.base:
            from vestige.training.saving import save_merged

            save_merged(files, draft)
        else:
            shutil.copytree(files.folder, draft)
        if (files.folder / MANIFEST).exists():
            # The copy may be handed on: it keeps who was removed, but not the list of everyone else.
            manifest = read_versioned(files.folder / MANIFEST, MANIFEST_FORMAT, ["removed"])
            manifest.pop("files", None)
            write_json(draft / MANIFEST, manifest | {"trained_on": [], "inherited": []})
        draft.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
