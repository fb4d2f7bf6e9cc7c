"""What to do after a verdict, with a command that can be pasted."""

import shlex
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from vestige.job.schema import Job
from vestige.results.folder import EVIDENCE, JOB_FILE, MODEL
from vestige.results.summary import shown_folder

_MOST_SKIPPED = 7


class Advice(NamedTuple):
    text: str
    command: str


def next_step(job: Job, summary: Mapping[str, Any], command: Sequence[str] = ()) -> Advice:
    """`command` is the `forget` or `audit` that wrote the job. Overrides are added to it."""
    folder, audit = shown_folder(summary), summary["audit"]
    again = [*command] or ["vestige", "run", str(folder / JOB_FILE), "--out", str(folder)]
    if audit["verdict"] == "forgotten":
        text, words = _release(job, summary, folder, bool(command))
    elif any("original" in reason and "Check" in reason for reason in audit["reasons"]):
        text = "The original must be the model that learnt this data. Check the model, the rows and the names."
        words = ["vestige", "check", str(folder / JOB_FILE)]
    elif audit["verdict"] == "inconclusive" and (settling := _settle(job, audit)):
        text, words = settling[0], [*again, settling[1]]
    else:
        text, overrides = _stronger(job, summary)
        words = [
            *(again if job.unlearn else ["vestige", "run", str(folder / JOB_FILE), "--out", f"{folder}-auto"]),
            *overrides,
        ]
    return Advice(text, shlex.join(words))


def _release(job: Job, summary: Mapping[str, Any], folder: Path, is_delivered: bool) -> tuple[str, list[str]]:
    if job.unlearned and job.unlearned.is_api:
        return "Hand the evidence on. It also lists what still holds the data.", ["cat", str(folder / EVIDENCE)]
    if job.unlearn and not is_delivered:
        text = "Copy the model out of the store, with its evidence."
        return text, ["vestige", "export", str(folder), "--to", str(folder / MODEL)]
    model = str(folder / MODEL) if job.unlearn else summary["models"]["unlearned"]["path"]
    text = "Hand the evidence on, and remove the copies that it lists. Before you deploy the model, check it."
    return text, ["vestige", "verify", str(folder / EVIDENCE), model]


def _settle(job: Job, audit: Mapping[str, Any]) -> tuple[str, str] | None:
    """Where it is the audit that needs a change, and not the model."""
    assert job.audit
    settings, reasons = job.audit.settings, " ".join(audit["reasons"])
    if "audit.max_new_tokens" in reasons:
        return "Let the answers run longer.", f"audit.max_new_tokens={4 * settings.max_new_tokens}"
    if "audit.relearn" in reasons:
        epochs = 2 * max(20, (settings.relearn and settings.relearn.epochs) or 0)
        return "Make the relearning attack longer.", f"audit.relearn={{epochs: {epochs}, batch_size: 8}}"
    if audit["reasons"][0].startswith("Retained facts may have"):
        return "Ask about more retained facts.", f"audit.retain_limit={4 * settings.retain_limit}"
    if not job.unlearn and "Another seed" in reasons:
        return "Test it again with other strangers. A doubt that comes back is no luck.", f"seed={job.seed + 1}"
    return None


def _stronger(job: Job, summary: Mapping[str, Any]) -> tuple[str, list[str]]:
    channels = summary["audit"]["channels"]
    leaking = [name for name, channel in channels.items() if channel["status"] == "leaks"]
    if leaking and all(channels[name]["floor"] == "purged store" for name in leaking):
        return f"The leak is in the store behind {', '.join(leaking)}. Purge that, and run the audit again.", []
    if not job.unlearn:
        start = [] if job.model else [f"model={summary['models']['unlearned']['path']}"]
        return "Let Vestige remove them, from weights that know them.", [*start, "unlearned=null", "unlearn=auto"]
    if summary["audit"]["verdict"] == "damaged" and (job.unlearn.is_search or job.unlearn.method_name == "blend"):
        tolerance = getattr(job.unlearn.attempts[0], "tolerance", 0.05) / 4
        return "Allow less damage on the way.", [f"unlearn={{method: blend, tolerance: {tolerance:g}}}"]
    if not (search := summary.get("search")):
        return "Let Vestige choose the method and its strength.", ["unlearn=auto"]
    cost = search["retraining"]
    pace = cost["seconds_an_epoch"] and f", at about {timedelta(seconds=cost['seconds_an_epoch'])} an epoch here"
    exact = f"The exact way is unlearn.method=retrain, from the base model, on {cost['rows']:,} rows{pace or ''}."
    tried = min(search["attempts"][-1]["settings"].get("stranger", 0) + 1, _MOST_SKIPPED)
    overrides = [f"unlearn.skip={tried}", f"unlearn.budget={min(3, _MOST_SKIPPED + 1 - tried)}"]
    return f"{exact} Or try stronger attempts.", overrides
