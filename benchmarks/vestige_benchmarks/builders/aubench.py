"""Builds AUBench's environment: profiles, HTML pages, fact spans, a search index and a Mem0 store."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from vestige.data.built import RECORD
from vestige.data.selection import Selection
from vestige.errors import require
from vestige.files import read_versioned, write_json
from vestige.helpers.embedding import Embedder
from vestige.job import text
from vestige.job.fields import read
from vestige.locations import resolve
from vestige.models.files import digest_model, locate
from vestige.models.model import Model
from vestige.store import Store
from vestige_benchmarks._questions import EMBEDDING_MODEL
from vestige_benchmarks.aubench.environment import Corpus, Environment
from vestige_benchmarks.datasets.qa import Questions
from vestige_benchmarks.datasets.tofu import Tofu


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="PATH", required=True, help="TOFU, or questions with a subject column")
    parser.add_argument("--embedding-model", metavar="MODEL", default=EMBEDDING_MODEL.path)
    parser.add_argument("--forget", metavar="YAML", help="as data.forget in a job, such as '{split: forget05}'")
    for store in ("memory", "web"):
        parser.add_argument(f"--{store}", choices=["keep", "delete", "purge"], default="keep")


def build(options: Namespace) -> str:
    folder, path = options.out, resolve(options.data, Path.cwd(), may_be_hub_id=True)
    is_ours = (folder / RECORD).exists() and read_versioned(folder / RECORD, 1)["kind"] == "aubench"
    require(
        is_ours or not any((folder / name).exists() for name in ("pages", "memory", RECORD)),
        f"{folder} holds other files that the build would replace. Choose an empty folder.",
    )
    forget = options.forget and read(Selection, text.parse(options.forget, "--forget", Path.cwd()), "--forget")
    is_tofu = path == Tofu.path or (any(Path(path).glob("full.*")) and any(Path(path).glob("forget[01][015]*")))
    corpus = Corpus((Tofu if is_tofu else Questions)(path=path, forget=forget).load(options.seed))
    require(bool(corpus.pages), f"{path} has no rows to build from.")
    require(bool(corpus.removed) or options.memory == options.web == "keep", "Say what to remove, with --forget.")
    files = locate(resolve(options.embedding_model, Path.cwd(), may_be_hub_id=True))
    embedder = Embedder(Model(files, digest_model(files, Store.open().digests)))
    environment = Environment(corpus, embedder, options.memory, options.web)
    (folder / RECORD).unlink(missing_ok=True)
    environment.build(folder)
    environment.intervene(folder)
    made = environment.describe()
    write_json(folder / RECORD, made)
    return f"Wrote {made['profiles']:,} profiles, {made['pages']:,} pages and {made['spans']:,} spans to {folder}"
