"""`vestige build`"""

from argparse import Namespace
from pathlib import Path

from vestige.cli.parser import Parser, add_verbose
from vestige.core import plugins
from vestige.core.console import is_verbose, set_verbose, show
from vestige.data.built import building


def main(arguments: Namespace) -> None:
    builder = plugins.module("builder", arguments.kind)
    parser = Parser(prog=f"vestige build {arguments.kind}", description=builder.__doc__, allow_abbrev=False)
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    add_verbose(parser)
    builder.add_arguments(parser)
    options = parser.parse_args(arguments.options)
    set_verbose("verbose" in options or is_verbose())
    with building(options.out, builder.__name__.rpartition(".")[2], builder.WRITES):
        outcome = builder.build(options)
    show(outcome)
