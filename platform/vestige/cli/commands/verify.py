"""`vestige verify`. It loads no model and starts no Ray."""

from argparse import Namespace
from pathlib import Path

from vestige.cli.parser import NOT_FORGOTTEN
from vestige.core.console import show
from vestige.core.locations import resolve
from vestige.results.evidence.page import read_evidence
from vestige.results.evidence.weights import why_not_verified


def main(arguments: Namespace) -> int:
    evidence = read_evidence(arguments.evidence)
    why = why_not_verified(evidence, resolve(arguments.model, Path.cwd(), may_be_hub_id=True))
    show(f"Refused. {why}" if why else f"Verified: {arguments.model} is the model that was audited as forgotten.")
    return NOT_FORGOTTEN if why else 0
