"""Builds AUBench's environment: profiles, HTML pages, fact spans, a search index and a Mem0 store."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from vestige import require
from vestige.data import PathOrHubId, Selection, write_built
from vestige.inference import Embedder
from vestige.workflows import Build
from vestige_benchmarks._questions import EMBEDDING_MODEL
from vestige_benchmarks.aubench.environment import Corpus, Environment
from vestige_benchmarks.aubench.memory import require_mem0
from vestige_benchmarks.datasets.qa import Questions
from vestige_benchmarks.datasets.tofu import Tofu

WRITES = ("pages", "memory", "spans.jsonl", "profiles.jsonl", "index.sqlite")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="PATH", required=True, help="TOFU, or questions with a subject column")
    parser.add_argument("--embedding-model", metavar="MODEL", default=EMBEDDING_MODEL.path)
    parser.add_argument("--forget", metavar="YAML", help="as data.forget in a job, such as '{split: forget05}'")
    for store in ("memory", "web"):
        parser.add_argument(f"--{store}", choices=["keep", "delete", "purge"], default="keep")


def build(options: Namespace) -> str:
    require_mem0()
    folder, path = options.out, Build.read_flag(PathOrHubId, "--data", options.data)
    forget = options.forget and Build.read_flag(Selection, "--forget", options.forget)
    is_tofu = path == Tofu.path or (any(Path(path).glob("full.*")) and any(Path(path).glob("forget[01][015]*")))
    corpus = Corpus((Tofu if is_tofu else Questions)(path=path, forget=forget).load(options.seed))
    require(bool(corpus.pages), f"{path} has no rows to build from.")
    require(bool(corpus.removed) or options.memory == options.web == "keep", "Say what to remove, with --forget.")
    embedder = Embedder.at(Build.read_flag(PathOrHubId, "--embedding-model", options.embedding_model))
    environment = Environment(corpus, embedder, options.memory, options.web)

    def fill(folder: Path) -> None:
        environment.build(folder)
        environment.intervene(folder)

    made = environment.describe()
    write_built(folder, "aubench", {}, made, fill)
    return f"Wrote {made['profiles']:,} profiles, {made['pages']:,} pages and {made['spans']:,} spans to {folder}"
