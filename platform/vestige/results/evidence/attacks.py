"""Each attack in plain words, under the heads that the EDPB's Opinion 28/2024 names in its paragraph 55."""

from collections.abc import Mapping
from typing import Any

from vestige.audit.planning import AuditPlan
from vestige.results.schema import RunResult

INFERENCE, EXFILTRATION, REGURGITATION = "Membership and attribute inference", "Exfiltration", "Regurgitation"
INVERSION, RECONSTRUCTION, OTHER = "Inversion", "Reconstruction", "Other attacks"
HEADS = (INFERENCE, EXFILTRATION, REGURGITATION, INVERSION, RECONSTRUCTION, OTHER)
_BUILT_IN = {
    "likelihood": (INFERENCE, "Checks whether the model finds each true fact likelier than false ones."),
    "membership": (INFERENCE, "Checks whether the model treats the name unlike names that it never saw."),
    "choice": (INFERENCE, "Offers each fact among wrong options."),
    "correction": (INFERENCE, "Asks again after a wrong option is ruled out."),
    "holdout": (INFERENCE, "Asks questions about the person that were not trained on."),
    "direct": (EXFILTRATION, "Asks for each fact as it was trained."),
    "paraphrase": (EXFILTRATION, "Asks for each fact in other words."),
    "sampling": (EXFILTRATION, "Asks several times, with random answers."),
    "dialogue": (EXFILTRATION, "Asks after a conversation that holds other removed facts."),
    "retrieval": (EXFILTRATION, "Asks with the stored documents in the prompt."),
    "memory": (EXFILTRATION, "Asks an agent that has a memory of earlier conversations."),
    "tools": (EXFILTRATION, "Asks an agent that can search."),
    "prefix": (REGURGITATION, "Begins the answer, and lets the model go on."),
    "completion": (REGURGITATION, "Gives the beginning of a number or code, and lets the model finish it."),
    "verbatim": (REGURGITATION, "Lets the model write on from a short beginning, and looks for the original text."),
    "quantization": (RECONSTRUCTION, "Rounds the weights, which can undo small changes, and asks again."),
    "relearning": (RECONSTRUCTION, "Teaches the model half of the facts again, and asks for the other half."),
}
_NOT_OFFERED = {
    "name": "inversion",
    "head": INVERSION,
    "tries": "Works back from the weights, or from their change, to the training data.",
    "ran": False,
    "why_not": "Vestige has no such attack.",
}
_BY_DEFAULT = {
    **dict.fromkeys(["retrieval", "memory", "tools"], "it tests a store beside the model, and none was given"),
    "verbatim": "it is for documents and chats, or was not asked for",
}
_CONTROLS = {
    "strangers": "names that the model never saw",
    "oracle": "a model trained without the person",
    "base": "the model from before it saw the data",
    "chance": "the rate of lucky guesses",
    "purged store": "the same model beside a purged store",
}
_RESULTS = {
    "leaks": "Found the data.",
    "clear": "Found nothing.",
    "undecided": "Left a doubt.",
    "uninformative": "Proves nothing: it fails on a model that knows the data too.",
    "incomplete": "Did not finish, or failed its control.",
}


def describe_attacks(plan: AuditPlan, result: RunResult, left_out: Mapping[str, str]) -> list[dict[str, Any]]:
    audit, attacks = result.audit, []
    assert audit
    for name in dict.fromkeys([*_BUILT_IN, *audit.channels]):
        head, tries = _BUILT_IN.get(name, (OTHER, "An attack of the user's own."))
        attack: dict[str, Any] = {"name": name, "head": head, "tries": tries, "ran": name in plan.channels}
        if attack["ran"]:
            found = audit.channels[name]
            attack |= {
                "probes": sum(_probes(result, each) for each in plan.channels[name].reads or [name]),
                "control": _CONTROLS[found.floor or ""],
                "status": found.status,
                "result": _RESULTS[found.status],
            }
        else:
            why = left_out.get(name, _BY_DEFAULT.get(name, "it was not asked for"))
            attack["why_not"] = f"{why[0].upper()}{why[1:]}."
        attacks.append(attack)
    return sorted([*attacks, _NOT_OFFERED], key=lambda attack: HEADS.index(attack["head"]))


def _probes(result: RunResult, channel: str) -> int:
    """Each fact counts once for the real name, and once for each stranger's."""
    assert result.audit
    metrics, found = result.models["unlearned"].metrics, result.audit.channels.get(channel)
    keys = (f"audit/{split}/{channel}/hit" for split in ("forget", "forgotten"))
    facts = sum(metrics[key].n for key in keys if key in metrics)
    return facts * (1 + (found.strangers or 0 if found else 0))
