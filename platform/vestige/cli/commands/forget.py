"""`vestige forget`"""

from argparse import Namespace

from vestige.cli.request import run_request


def main(arguments: Namespace) -> int:
    return run_request(arguments, {"model": arguments.model, "unlearn": "auto", "audit": True})
