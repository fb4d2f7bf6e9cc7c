"""`vestige forget`"""

from argparse import Namespace

from vestige.cli.request import run_request


def main(arguments: Namespace) -> int:
    sections = {"model": arguments.model, "base": arguments.base, "unlearn": "auto", "audit": True}
    return run_request(arguments, sections, *(["--base", arguments.base] if arguments.base else []))
