"""Gathers from the store what the evidence of a finished audit needs."""

import shlex
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from vestige.job.plan import Plan
from vestige.models.files import ModelFiles
from vestige.models.spec import ModelSpec
from vestige.results.evidence.content import Attestation, Copy
from vestige.results.evidence.privacy import Privacy
from vestige.results.evidence.weights import describe_weights
from vestige.results.folder import JOB_FILE, REPORT
from vestige.results.paper.files import paper_folders
from vestige.results.schema import RunResult
from vestige.runtime.context import RunContext
from vestige.store.paths import S3
from vestige.store.pseudonyms import Pseudonyms
from vestige.training.lineage import Removed
from vestige.workflows.experiment import audit_log
from vestige.workflows.upkeep.purge import Purge


def attest(plan: Plan, result: RunResult, context: RunContext, started: datetime, seeds: int) -> Attestation | None:
    """None without an audit."""
    if not (plan.audit and result.audit):
        return None
    privacy = Privacy(
        plan.data, plan.audit, Pseudonyms(context.store), (plan.job.request and plan.job.request.queue) or ()
    )
    source, path = plan.models["unlearned"], result.models["unlearned"].path
    spec = source if isinstance(source, ModelSpec) else replace(source.root, path=path, revision=None)
    # A sweep may have dropped the checkpoint already.
    is_gone = spec is not source and not (path.startswith(S3) or Path(path).exists())
    files = None if spec.is_api or is_gone else context.located(spec).files
    return Attestation(
        plan=plan,
        privacy=privacy,
        started=started,
        weights=describe_weights(files, context.store.digests) if files else None,
        copies=partial(_copies, plan, result, context, privacy, files),
        earlier_unchecked=_unchecked(plan, context),
        audits=audit_log(plan, context).count(),
        seeds=seeds,
    )


def _unchecked(plan: Plan, context: RunContext) -> int:
    """The subjects that the model's record lists, if the data has no row of theirs."""
    model = plan.job.model
    if not model or model.is_api or "forgotten" in plan.data.splits:
        return 0
    return len(Removed.from_model(context.located(model).files).without(plan.data.subjects("forget")))


def _copies(
    plan: Plan,
    result: RunResult,
    context: RunContext,
    privacy: Privacy,
    audited: ModelFiles | None,
    subjects: Collection[str],
) -> list[Copy]:
    job, folder, store = plan.job, Path(result.path), str(context.store.root)
    trained = [each["path"] for each in Purge(context.store, subjects).trained_checkpoints()]
    others = sorted(path for path in trained if path != result.models["unlearned"].path)
    removal = "aws s3 rm --recursive" if store.startswith(S3) else "rm -r"
    original = result.models["original"].path if "original" in result.models else ""
    copies = {
        f"The original model{original and f', {original}'}, and any copy of it.": None,
        f"The data, {getattr(job.data.source, 'path', job.data.name)}, and any copy of it.": None,
        "The results of this run hold the questions and answers. This removes them, and leaves the evidence:": (
            shlex.join(
                ["rm", "-r", *(str(folder / name) for name in (REPORT, JOB_FILE, "samples", *paper_folders(job)))]
            )
        ),
        "Vestige's store holds prompts and answers. This removes theirs:": shlex.join(
            ["vestige", "store", "purge", "--store", store, "--subjects", *(privacy.ids[each] for each in subjects)]
        ),
    }
    if others:
        what = f"Other checkpoints in the store were trained on them, {len(others)} in all."
        commands = (f"{removal} {shlex.quote(path)}" for path in others)
        joined = " && ".join(commands) if store.startswith(S3) else f"{removal} {shlex.join(others)}"
        copies[f"{what} Export the model first, since it may be built on one. This removes them:"] = joined
    if audited and audited.base and not plan.recipe:
        copies["The model is an adapter, and the base under it is unchanged. Hand on only the merged export."] = None
    return [Copy(what, command) for what, command in copies.items()]
