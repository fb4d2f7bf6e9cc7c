"""`vestige clean`. It needs no model."""

from argparse import Namespace

from vestige.cli.request import read_request
from vestige.core.console import show, warn
from vestige.core.errors import counted, require
from vestige.data.user_files import UserFiles
from vestige.job.plan import load_data
from vestige.results.terminal import print_table
from vestige.workflows.cleaning import clean, require_apart
from vestige.workflows.requests import Loaded

_NO_MODEL = {"path": "none", "backend": "openai"}
"""A request's job names one, and this one is never asked."""


def main(arguments: Namespace) -> None:
    loaded: Loaded = {}
    job, unmatched = read_request(arguments, {"unlearned": _NO_MODEL, "audit": True}, loaded)
    source, data, out = job.data.source, load_data(job, job.data, loaded), arguments.out.expanduser().absolute()
    require(isinstance(source, UserFiles), "Only your own files can be cleaned: data.name must be qa, text or chat.")
    assert isinstance(source, UserFiles)
    require(not data.doubts, "\n".join(data.doubts))
    require(
        not (out.exists() and (out.is_file() or any(out.iterdir()))), f"{out} is not an empty folder. Choose another."
    )
    require_apart(source, out)
    dropped = clean(source, data, out)
    rows = (row for own in data.mentions.values() for row in own["rows"])
    print_table([["left out", "rule", "spelling"], *([row["place"], row["rule"], row["spelling"]] for row in rows)])
    for id_ in unmatched:
        warn(f"No row mentions the person of {id_}.")
    left = f" {counted(len(data.left), 'row')} that could be theirs stayed." if data.left else ""
    show(f"{out} holds the data without {counted(dropped, 'record')}.{left}")
