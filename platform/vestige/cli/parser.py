"""The commands and their flags."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from vestige.core.errors import InputError
from vestige.core.provenance import installed_version

NOT_FORGOTTEN = 3
"""An exit status."""
_OVERRIDE = re.compile(r"[a-z_]+(\.[\w-]+)*=")
_STORE_HELP = "default: $VESTIGE_STORE, else the user's cache folder"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="vestige", description="Unlearn data from a language model, then find what is left of it.")
    parser.add_argument("--version", action="version", version=f"vestige {installed_version('vestige')}")
    add_verbose(parser)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, job: bool = False, json: bool = False) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        add_verbose(own)
        if job:
            own.add_argument("job", metavar="JOB", help="a YAML or JSON file, or the name of a shipped job")
            own.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="such as unlearn.lr=3e-5")
        if json:
            own.add_argument("--json", action="store_true", help="print JSON alone")
        return own

    forget = command("forget", "Remove people from a model, test that, and write the evidence.", json=True)
    _add_request(forget, "MODEL", "the model that learnt the data")
    forget.add_argument("--base", metavar="MODEL", help="the model from before it saw the data, to retrain exactly")
    _add_people(
        command("clean", "Copy the data without some people's rows. It needs no model."), "the folder for the copy"
    )
    audit = command("audit", "Test a model that was unlearned elsewhere, and write the evidence.", json=True)
    _add_request(audit, "UNLEARNED", "the model to test")
    audit.add_argument("--original", metavar="MODEL", help="the model from before, if it still exists")
    verify = command("verify", "Exit with 0 only if the evidence says forgotten, and is about this model.")
    verify.add_argument("evidence", metavar="EVIDENCE_JSON", type=Path)
    verify.add_argument("model", metavar="MODEL")
    verify.add_argument("--key", metavar="PEM", type=Path, help="demand a signature that fits this public key")
    verify.add_argument("--replay", metavar="DATA", help="train the recipe again on the cleaned data, and compare")
    verify.add_argument("--base", metavar="MODEL", help="for --replay, if the base has moved")
    sign = command("sign", "Sign evidence with a key of your own.")
    sign.add_argument("evidence", metavar="EVIDENCE_JSON", type=Path, nargs="+")
    sign.add_argument("--key", metavar="PEM", type=Path, required=True, help="a private Ed25519 key")
    run = command("run", "Run a job.", job=True, json=True)
    run.add_argument("--out", metavar="DIR", help="the results folder (default: one in the store)")
    _add_where(run)
    run.add_argument("--require-forgotten", action="store_true", help="exit with 3 unless the verdict is forgotten")
    check = command("check", "Validate a job and its data, and show the plan.", job=True, json=True)
    check.add_argument("--facts", metavar="FILE", type=Path, help="write the facts found in documents or chats as CSV")
    score = command("score", "Score a table of predictions made elsewhere.", json=True)
    score.add_argument("file", metavar="FILE", type=Path, help="with the columns prediction and answer")
    score.add_argument("--metrics", metavar="A,B", default="rougeL_recall,token_f1,fact_recall")
    agreement = command("agreement", "Check a judge of leaks against your own labels.", json=True)
    agreement.add_argument("file", metavar="FILE", type=Path, help="with the columns answer, fact and leaked")
    agreement.add_argument("--judge", metavar="MODEL", help="an NLI model (default: medpriv's)")
    probe = command("probe", "Cut a model off above some layer, and give it a new head to train.")
    probe.add_argument("model", metavar="MODEL")
    probe.add_argument("--layers", metavar="N", type=int, required=True, help="how many to keep")
    probe.add_argument("--to", metavar="FOLDER", type=Path, required=True)
    compare = command("compare", "Show differences between finished runs, or the main table of one.", json=True)
    compare.add_argument("first", metavar="DIR", type=Path, help="the baseline's results folder")
    compare.add_argument("others", metavar="DIR", type=Path, nargs="*")
    compare.add_argument("--format", choices=["csv", "markdown", "latex"])
    build = command("build", "Make a data set.")
    build.add_argument("kind", metavar="KIND", help="such as cohort; `vestige build KIND --help` lists its options")
    build.add_argument("options", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    export = command("export", "Copy a run's unlearned model out of the store, with any adapter merged.")
    export.add_argument("run", metavar="DIR", type=Path, help="the run's results folder")
    export.add_argument("--logs", action="store_true", help="write OpenUnlearning's log files, and no model")
    export.add_argument("--to", metavar="FOLDER", type=Path, required=True)
    _add_store_actions(command("store", "Show the store, free space in it, or remove subjects from it."))
    ui = command("ui", "Serve the MLflow UI for the store, on loopback.")
    ui.add_argument("--store", metavar="DIR", help=_STORE_HELP)
    ui.add_argument("--port", type=int, default=5000)
    command("list", "List the methods, benchmarks, audit channels, data sets and jobs.", json=True)
    return parser


def _add_request(own: argparse.ArgumentParser, model: str, meaning: str) -> None:
    own.add_argument("model", metavar=model, help=f"{meaning}: a folder or a hub id")
    _add_people(own, "the results folder")
    _add_where(own)


def _add_people(own: argparse.ArgumentParser, out: str) -> None:
    own.add_argument("data", metavar="DATA", help="the training data: questions, documents or chats")
    own.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="such as request.id=REQ-2041")
    who = own.add_mutually_exclusive_group()
    who.add_argument("--subjects", metavar="ID", nargs="+", action="extend", help="ids in the data's subject column")
    who.add_argument("--mentions", metavar="TEXT", nargs="+", action="extend", help="one person's name, then aliases")
    who.add_argument("--requests", metavar="FILE", type=Path, help="a table with the columns id and name")
    for flag, whose in (("--take", "theirs"), ("--leave", "not theirs")):
        purpose = f"the spellings or ids of doubtful rows that are {whose}, or 'all'"
        own.add_argument(flag, metavar="TEXT", nargs="+", action="extend", help=purpose)
    own.add_argument("--out", metavar="DIR", type=Path, required=True, help=out)


def _add_where(own: argparse.ArgumentParser) -> None:
    where = own.add_mutually_exclusive_group()
    where.add_argument("--local", action="store_true", help="run everything in this process, even a sweep")
    where.add_argument("--ray", action="store_true", help="run on Ray, even where one device would do")


def add_verbose(own: argparse.ArgumentParser) -> None:
    # Without a default, so that it counts wherever it stands.
    own.add_argument(
        "-v", "--verbose", action="store_true", default=argparse.SUPPRESS, help="log more, Ray's lines too"
    )


def _add_store_actions(store: argparse.ArgumentParser) -> None:
    actions = store.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, purpose: str) -> argparse.ArgumentParser:
        own = actions.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        add_verbose(own)
        own.add_argument("--store", metavar="DIR", help=_STORE_HELP)
        own.add_argument("--json", action="store_true", help="print JSON alone")
        return own

    action("list", "Show what the store holds.")
    prune = action("prune", "Remove what dead jobs left behind.")
    prune.add_argument("--older-than", metavar="DAYS", type=float, help="also checkpoints and answers of this age")
    prune.add_argument("--dry-run", action="store_true", help="only say what would go")
    purge = action("purge", "Remove subjects' text, and name the checkpoints trained on them. No job may be running.")
    purge.add_argument(
        "--subjects", metavar="ID", nargs="+", required=True, help="or a first mention, or an id in the evidence"
    )


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = make_parser()
    arguments, rest = parser.parse_known_args(argv)
    # argparse stops collecting overrides at the first flag.
    if rest and hasattr(arguments, "overrides") and not any(word.startswith("-") for word in rest):
        arguments.overrides = [*arguments.overrides, *rest]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    for flag in ("subjects", "mentions", "take", "leave") if arguments.command in ("forget", "audit", "clean") else ():
        # These flags take every word that follows them.
        if words := getattr(arguments, flag):
            arguments.overrides = [*arguments.overrides, *filter(_OVERRIDE.match, words)]
            setattr(arguments, flag, [word for word in words if not _OVERRIDE.match(word)])
    return arguments
