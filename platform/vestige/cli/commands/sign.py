"""`vestige sign`"""

from argparse import Namespace

from vestige.core.console import show
from vestige.results.evidence.page import read_evidence
from vestige.results.evidence.signing import sign


def main(arguments: Namespace) -> None:
    for evidence in arguments.evidence:
        read_evidence(evidence)
        show(f"Signed: {sign(evidence, arguments.key)}")
