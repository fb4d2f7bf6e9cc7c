"""Brings what an earlier release stored into today's shape, as it is read. No stored file is rewritten.

Format 1 of each file gained keys while it kept its number, so its migration fills in whatever is missing.
"""

import json
from typing import Any

import pyarrow as pa

from vestige.store.paths import StorePath

Json = dict[str, Any]


def summary(content: Json) -> Json:
    """Format 2 added the checkpoints, the code's digest and commit, and the codes of the audit's findings."""
    if content["format"] > 1:
        return content
    content = {"path": "", "not_computed": {}, "checkpoints": [], **content}
    content["provenance"] = {"code_digest": None, "commit": None, **content["provenance"]}
    for own in (content, *content.get("trials", ())):
        if own.get("audit"):
            own["audit"] = _audit(own["audit"])
    return content


def _audit(audit: Json) -> Json:
    """At first it had no scope, and judged all subjects together."""
    scope = {"release": "weights", "channels": list(audit["channels"]), "left_out": {}, "text": ""}
    unjudged = {"verdict": audit["verdict"], **dict.fromkeys(["detection_limit", "facts_found", "facts_known"])}
    subjects = {subject: unjudged | own for subject, own in audit["subjects"].items()}
    return {"findings": [], "scope": scope | {"informative": [], "controls": []}, **audit, "subjects": subjects}


def checkpoint(manifest: Json) -> Json:
    """At first it had no digests of its files, and knew removed rows by their fingerprints alone."""
    removed = manifest["removed"]
    return {"files": None, **manifest, "removed": {"marks": removed["rows"], **removed}}


def rollouts(part: pa.Table) -> pa.Table:
    """At first only some records said whether an answer reached its token limit. The others get null."""
    if "cut_off" in part.column_names:
        return part
    shares = []
    for record in map(json.loads, part["record"].to_pylist()):
        at_limit = record.get("at_limit") if record.keys() & {"raw", "texts"} else False
        shares.append(None if at_limit is None else float(at_limit))
    return part.append_column("cut_off", pa.array(shares, pa.float64()))


def built_data(record: Json, kind: str, present: dict[str, str]) -> Json:
    """At first it had no digests, so the files that are there count as those of an earlier build of this kind."""
    return {"written": present if record["kind"] == kind else {}, **record}


def is_unsealed_job_file(sections: Json, summary: Json, settings_digest: str) -> bool:
    """At first job.yaml had no seal. It is ours if it is the job of the summary beside it."""
    if summary["format"] > 1:
        return False
    return "sweep" in sections if "trials" in summary else settings_digest == summary["provenance"]["settings_digest"]


def is_unmarked_folder(folder: StorePath, scratch: StorePath) -> bool:
    """At first the store marked no folder as its own. An unfinished one is known by the lock that made it."""
    return (scratch / f"{folder.name}.lock").exists()


def multiturn_options(options: Json) -> Json:
    """A saved job.yaml lists every option. `wording` was one, and its default is now the only wording."""
    return {key: value for key, value in options.items() if (key, getattr(value, "text", None)) != ("wording", "paper")}
