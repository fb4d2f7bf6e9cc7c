"""`vestige verify`. Without `--replay`, it loads no model. It starts no Ray."""

from argparse import Namespace
from pathlib import Path

from vestige.cli.parser import NOT_FORGOTTEN
from vestige.core.console import show
from vestige.core.locations import resolve
from vestige.results.evidence.page import read_evidence
from vestige.results.evidence.signing import why_not_signed
from vestige.results.evidence.weights import why_not_verified


def main(arguments: Namespace) -> int:
    evidence, model = read_evidence(arguments.evidence), resolve(arguments.model, Path.cwd(), may_be_hub_id=True)
    why = (arguments.key and why_not_signed(arguments.evidence, arguments.key)) or why_not_verified(evidence, model)
    if arguments.replay and not why:
        from vestige.workflows.replaying import why_not_replayed

        why = why_not_replayed(evidence, model, arguments.replay, arguments.base)
    if why:
        show(f"Refused. {why}")
        return NOT_FORGOTTEN
    show(f"Verified: {arguments.model} is the model that was audited as forgotten.")
    if arguments.replay:
        show(f"Training its base on {arguments.replay} gives the very same weights.")
    if flagged := evidence.get("flagged"):
        show(f"That verdict is about the group. Not cleared singly: {', '.join(flagged)}.")
    return 0
