"""Writes the invented cohort as a `qa` file."""

from argparse import ArgumentParser, Namespace

from vestige.data import write_built
from vestige_benchmarks.datasets.cohort import Cohort

WRITES = ("cohort.jsonl",)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--patients", metavar="N", type=int, default=Cohort.patients)


def build(options: Namespace) -> str:
    splits = Cohort(patients=options.patients).read(options.seed, [])
    rows = [row.cells() | {"split": split} for split, rows in splits.items() for row in rows]
    write_built(options.out, "cohort", {"cohort.jsonl": rows}, {"patients": options.patients, "seed": options.seed})
    return f"Wrote {len(rows):,} questions about {options.patients:,} invented patients to {options.out}"
