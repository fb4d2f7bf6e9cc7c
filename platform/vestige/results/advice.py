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
    elif audit.is_exact:
        text, words = _after_retraining(pressing), ["vestige", "check", job_file]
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
        text, overrides = _unlearn_otherwise(job, result, "unlearn_less" in pressing, bool(command))
        words = [*(again if job.unlearn else ["vestige", "run", job_file, "--out", f"{folder}-auto"]), *overrides]
    return Advice(text, shlex.join(words))


def _after_retraining(remedies: Collection[Remedy]) -> str:
    """Stronger unlearning is never the answer here."""
    texts: dict[Remedy, str] = {
        "give_all_the_data": "Find the rest of the training data, and run the command again on all of it.",
        "unlearn_less": "Give the original's own recipe, as in finetune.lr=2e-4 finetune.epochs=3.",
        "another_base": "Retrain from a base that never saw the person, with --base.",
        "take_more_rows": "Add the rows that were missed to the request, by a string that they hold or with --take.",
    }
    text = next((text for remedy, text in texts.items() if remedy in remedies), "Change what the reasons name.")
    return f"{text} This shows the rows and the recipe."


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


def _unlearn_otherwise(job: Job, result: RunResult, is_damaged: bool, is_a_request: bool) -> tuple[str, list[str]]:
    if not job.unlearn:
        start = [] if job.model else [f"model={result.models['unlearned'].path}"]
        return "Let Vestige remove them, from weights that know them.", [*start, "unlearned=null", "unlearn=auto"]
    if is_damaged and job.unlearn.method_name == "blend":
        tolerance = getattr(job.unlearn.attempts[0], "tolerance", 0.05) / 4
        return "Allow less damage on the way.", [f"unlearn={{method: blend, tolerance: {tolerance:g}}}"]
    if not result.search:
        return "Let Vestige choose the method and its strength.", ["unlearn=auto"]
    cost = result.search.retraining
    pace = f", at about {timedelta(seconds=cost.seconds_an_epoch)} an epoch here" if cost.seconds_an_epoch else ""
    exact = f"Name the model from before it saw the data, and it is retrained exactly, on {cost.rows:,} rows{pace}."
    return exact, ["unlearn=auto", *(["--base", "BASE_MODEL"] if is_a_request else ["base=BASE_MODEL"])]
