"""`vestige build`"""

from argparse import Namespace
from pathlib import Path

from vestige.cli.parser import Parser
from vestige.core import plugins
from vestige.core.files import make_folder


def main(arguments: Namespace) -> None:
    builder = plugins.module("builder", arguments.kind)
    parser = Parser(prog=f"vestige build {arguments.kind}", description=builder.__doc__, allow_abbrev=False)
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    builder.add_arguments(parser)
    options = parser.parse_args(arguments.options)
    make_folder(options.out, "the output folder")
    print(builder.build(options))
