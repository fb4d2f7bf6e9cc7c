"""`vestige audit`"""

from argparse import Namespace

from vestige.cli.request import run_request


def main(arguments: Namespace) -> int:
    flags = ["--original", arguments.original] if arguments.original else []
    return run_request(arguments, {"model": arguments.original, "unlearned": arguments.model, "audit": True}, *flags)
