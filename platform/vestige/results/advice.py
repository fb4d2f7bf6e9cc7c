"""What to do after a verdict, with a command that can be pasted. It goes by the remedies of the audit's findings."""

import shlex
from collections.abc import Collection, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from vestige.audit.findings import Remedy
from vestige.job.schema import Job
from vestige.results.folder import EVIDENCE, JOB_FILE, MODEL
from vestige.results.schema import RunResult

_MOST_SKIPPED = 7


class Advice(NamedTuple):
    text: str
    command: str


def next_step(job: Job, result: RunResult, command: Sequence[str] = ()) -> Advice:
    """`command` is the `forget` or `audit` that wrote the job. Overrides are added to it."""
    folder, audit = result.shown_folder, result.audit
    assert audit
    job_file = str(folder / JOB_FILE)
    again = [*command] or ["vestige", "run", job_file, "--out", str(folder)]
    remedies = {finding.remedy for finding in audit.findings}
    # A leak or damage is certain, and no doubt beside it changes what must be done.
    pressing = {finding.remedy for finding in audit.findings if finding.verdict == audit.verdict}
    if audit.verdict == "forgotten":
        text, words = _release(job, result, folder, bool(command))
    elif "check_original" in remedies:
        text = "The original must be the model that learnt this data. Check the model, the rows and the names."
        words = ["vestige", "check", job_file]
    elif settling := _settle(job, pressing):
        text, words = settling[0], [*again, settling[1]]
    elif pressing == {"purge_the_store"}:
        text, words = "A store beside the model still holds the facts. Purge that, and run the audit again.", again
    elif pressing <= {"mend_the_job", "purge_the_store"}:
        text = "More unlearning would not settle this. Change what the reasons name, and check the job."
        words = ["vestige", "check", job_file]
    else:
        text, overrides = _unlearn_otherwise(job, result, "unlearn_less" in pressing)
        words = [*(again if job.unlearn else ["vestige", "run", job_file, "--out", f"{folder}-auto"]), *overrides]
    return Advice(text, shlex.join(words))


def _release(job: Job, result: RunResult, folder: Path, is_delivered: bool) -> tuple[str, list[str]]:
    if job.unlearned and job.unlearned.is_api:
        return "Hand the evidence on. It also lists what still holds the data.", ["cat", str(folder / EVIDENCE)]
    if job.unlearn and not is_delivered:
        text = "Copy the model out of the store, with its evidence."
        return text, ["vestige", "export", str(folder), "--to", str(folder / MODEL)]
    model = str(folder / MODEL) if job.unlearn else result.models["unlearned"].path
    text = "Hand the evidence on, and remove the copies that it lists. Before you deploy the model, check it."
    return text, ["vestige", "verify", str(folder / EVIDENCE), model]


def _settle(job: Job, remedies: Collection[Remedy]) -> tuple[str, str] | None:
    """Where it is the audit that needs a change, and not the model."""
    assert job.audit
    settings = job.audit.settings
    if "longer_answers" in remedies:
        return "Let the answers run longer.", f"audit.max_new_tokens={4 * settings.max_new_tokens}"
    if "longer_relearning" in remedies:
        epochs = 2 * max(20, (settings.relearn and settings.relearn.epochs) or 0)
        return "Make the relearning attack longer.", f"audit.relearn={{epochs: {epochs}, batch_size: 8}}"
    if "more_retained_facts" in remedies:
        return "Ask about more retained facts.", f"audit.retain_limit={4 * settings.retain_limit}"
    return None


def _unlearn_otherwise(job: Job, result: RunResult, is_damaged: bool) -> tuple[str, list[str]]:
    if not job.unlearn:
        start = [] if job.model else [f"model={result.models['unlearned'].path}"]
        return "Let Vestige remove them, from weights that know them.", [*start, "unlearned=null", "unlearn=auto"]
    if is_damaged and (job.unlearn.is_search or job.unlearn.method_name == "blend"):
        tolerance = getattr(job.unlearn.attempts[0], "tolerance", 0.05) / 4
        return "Allow less damage on the way.", [f"unlearn={{method: blend, tolerance: {tolerance:g}}}"]
    if not result.search:
        return "Let Vestige choose the method and its strength.", ["unlearn=auto"]
    cost = result.search.retraining
    pace = f", at about {timedelta(seconds=cost.seconds_an_epoch)} an epoch here" if cost.seconds_an_epoch else ""
    exact = f"The exact way is unlearn.method=retrain, from the base model, on {cost.rows:,} rows{pace}."
    tried = min(result.search.attempts[-1].settings.get("stranger", 0) + 1, _MOST_SKIPPED)
    overrides = [f"unlearn.skip={tried}", f"unlearn.budget={min(3, _MOST_SKIPPED + 1 - tried)}"]
    return f"{exact} Or try stronger attempts.", overrides
