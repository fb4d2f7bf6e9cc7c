"""The command line. A command's module is imported only when it runs, so that `--help` answers at once."""

import argparse
import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from vestige.environment import silence_dependencies
from vestige.errors import InputError, RunError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="vestige", description="Unlearn data from a language model, then find what is left of it.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, job: bool = False, json: bool = False) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if job:
            own.add_argument("job", metavar="JOB", help="a YAML or JSON file, or the name of a shipped job")
            own.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="such as unlearn.lr=3e-5")
        if json:
            own.add_argument("--json", action="store_true", help="print JSON alone")
        return own

    run = command("run", "Run a job.", job=True, json=True)
    run.add_argument("--out", metavar="DIR", help="the results folder (default: one in the store)")
    command("check", "Validate a job and its data, and show the plan.", job=True, json=True)
    score = command("score", "Score a table of predictions made elsewhere.", json=True)
    score.add_argument("file", metavar="FILE", type=Path, help="with the columns prediction and answer")
    score.add_argument("--metrics", metavar="A,B", default="rougeL_recall,token_f1,fact_recall")
    build = command("build", "Make a data set.")
    build.add_argument("kind", metavar="KIND", help="such as cohort; `vestige build KIND --help` lists its options")
    build.add_argument("options", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    export = command("export", "Copy a run's unlearned model out of the store, with any adapter merged.")
    export.add_argument("run", metavar="DIR", type=Path, help="the run's results folder")
    export.add_argument("--to", metavar="FOLDER", type=Path, required=True)
    ui = command("ui", "Serve the MLflow UI for the store, on loopback.")
    ui.add_argument("--store", metavar="DIR", help="default: $VESTIGE_STORE, else the user's cache folder")
    ui.add_argument("--port", type=int, default=5000)
    command("list", "List the methods, benchmarks, data sets and jobs.", json=True)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    silence_dependencies()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A group's name must not crash a finished run on an ASCII terminal.
        sys.stdout.reconfigure(errors="backslashreplace")
    # `ray job stop`, Slurm and Kubernetes end a job this way; it must clean up as after Ctrl-C.
    before = signal.signal(signal.SIGTERM, _interrupt)
    try:
        arguments = _parse(argv)
        status: int | None = import_module(f"vestige.commands.{arguments.command}").main(arguments)
    except (InputError, RunError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Interrupted. Finished work is stored, and running the command again resumes.", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, before)
    return status or 0


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = make_parser()
    arguments, rest = parser.parse_known_args(argv)
    # argparse stops collecting overrides at the first flag.
    if rest and hasattr(arguments, "overrides") and not any(word.startswith("-") for word in rest):
        arguments.overrides = [*arguments.overrides, *rest]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments


def _interrupt(*_: Any) -> NoReturn:
    raise KeyboardInterrupt
