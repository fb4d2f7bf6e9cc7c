"""What the builders of data sets share: asking models, counting rejections, and a sample for people to review."""

import math
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from vestige.core.digests import digest, draw
from vestige.core.errors import RunError, require, some
from vestige.data.built import write_built, write_rows
from vestige.data.columns import find_columns, read_cells
from vestige.data.tables import read_table
from vestige.inference.episodes import Helper, Probe, Record
from vestige.job import text
from vestige.job.fields import read
from vestige.models.spec import ModelSpec
from vestige.results.tables import write_csv
from vestige.runtime.answers import Answers
from vestige.runtime.context import RunContext
from vestige.runtime.settings import Engine, Resources, where_to_run
from vestige.store.layout import default_store

DEFAULT_MODEL = "Qwen/Qwen3-8B"


def _model(flag: str, given: str) -> Helper:
    return Helper("language", Build.read_flag(ModelSpec, flag, given))


class Build:
    """Every model call is stored, so a build that was stopped resumes, and a grown one does only what is new."""

    REVIEW = ("review/rejected.jsonl", "review/sample.csv")
    """The files that `finish` writes beside the rows."""

    def __init__(self, options: Namespace, context: RunContext) -> None:
        self.options = options
        self.writer = _model("--model", options.model)
        judges = [] if options.judge == ["none"] else options.judge or [options.model]
        self.judges = [_model("--judge", given) for given in judges]
        self.rejected: list[dict[str, str]] = []
        self._context = context
        self._votes: list[list[bool | None]] = []
        for helper in (self.writer, *self.judges):
            context.helper(helper)

    @staticmethod
    def add_arguments(parser: ArgumentParser, data: str) -> None:
        """The flags that `start` and `read_texts` read. `data` is the help of `--data`."""
        parser.add_argument("--data", metavar="PATH", type=Path, required=True, help=data)
        parser.add_argument(
            "--model", default=DEFAULT_MODEL, help=f"the writer: a MODEL, in YAML (default {DEFAULT_MODEL})"
        )
        parser.add_argument(
            "--judge",
            action="append",
            help="a MODEL that validates; repeat it for a panel, or none (default: the writer)",
        )
        parser.add_argument("--limit", metavar="N", type=int, help="use the first N rows of the data")
        parser.add_argument("--backend", choices=["auto", "vllm", "torch"], default="auto")
        parser.add_argument("--local", action="store_true", help="run the models in this process, even on a cluster")
        parser.add_argument("--ray", action="store_true", help="run them on Ray, even where one device would do")

    @staticmethod
    def read_texts(options: Namespace, text_columns: Sequence[str], id_columns: Sequence[str]) -> dict[str, str]:
        """Texts by id. Of each list of column names, the first that the table has is used."""
        require(options.limit is None or options.limit > 0, "--limit must be at least 1.")
        table = read_table(options.data, [*text_columns, *id_columns])
        found = [next(iter(find_columns(table, names, {})), None) for names in (text_columns, id_columns)]
        require(found[0] is not None, f"{table.source} needs a column named {' or '.join(text_columns)}.")
        renamed = {name: column for name, column in zip(("text", "id"), found, strict=True) if column}
        texts: dict[str, str] = {}
        for cells in read_cells(table, renamed, renamed, renamed):
            id_ = cells.get("id") or digest(cells["text"])[:12]
            require(
                texts.setdefault(id_, cells["text"]) == cells["text"], f"{table.source}: two texts have the id {id_}."
            )
        return dict(list(texts.items())[: options.limit])

    @staticmethod
    def read_flag(kind: Any, flag: str, given: str) -> Any:
        """A flag's value as a job file would give it: YAML for a dataclass such as `Selection`, or a `PathOrHubId`."""
        value = text.parse(given, flag, Path.cwd()) if is_dataclass(kind) else text.wrap(given, Path.cwd())
        return read(kind, value, flag)

    @classmethod
    @contextmanager
    def start(cls, options: Namespace) -> Iterator["Build"]:
        where = where_to_run(options.local, options.ray)
        with RunContext(default_store(), Engine(options.backend), Resources(), where) as context:
            yield cls(options, context)

    def write(self, step: str, probes: Mapping[str, Probe]) -> dict[str, Record]:
        """The writer's records by id. An id whose probe failed is rejected."""
        return {id_: records[0] for id_, records in self._ask(step, probes, [self.writer]).items()}

    def approved(self, step: str, probes: Mapping[str, Probe]) -> set[str]:
        """The ids for which most judges say yes to every check. Each record holds `checks`: names and verdicts."""
        if not self.judges:
            return set(probes)
        passed = set()
        for id_, records in self._ask(step, probes, self.judges).items():
            votes = {check: [record["checks"][check] for record in records] for check in records[0]["checks"]}
            self._votes += votes.values()
            failed = next((check for check, own in votes.items() if 2 * own.count(True) <= len(own)), None)
            if failed is None:
                passed.add(id_)
            else:
                self.reject(id_, f"verdict unparsed: {failed}" if None in votes[failed] else f"judged not {failed}")
        return passed

    def reject(self, id_: str, reason: str) -> None:
        self.rejected.append({"id": id_, "reason": reason})

    def finish(
        self,
        kind: str,
        rows: list[dict[str, Any]],
        review_share: float,
        files: Mapping[str, list[dict[str, Any]]] | None = None,
    ) -> str:
        folder, reasons = self.options.out, Counter(entry["reason"] for entry in self.rejected)
        write_rows(folder / "review" / "rejected.jsonl", self.rejected)
        told = some((f"{count} {reason}" for reason, count in reasons.most_common()), 20) or "none"
        if not rows:
            raise RunError(f"Nothing passed validation. Rejected: {told}. Try stronger models, or --judge none.")
        for row in rows:
            row["labels"] = "model-labelled"
        sample = sorted(rows, key=lambda row: draw("review", self.options.seed, row["id"]))
        write_csv(
            folder / "review" / "sample.csv",
            [row | {"verdict": ""} for row in sample[: math.ceil(review_share * len(rows))]],
        )
        record = {
            "labels": "model-labelled",
            "writer": self._describe(self.writer),
            "judges": [self._describe(judge) for judge in self.judges],
            "judge_agreement": self._agreement(),
            "kept": len(rows),
            "rejected": dict(reasons),
            "seed": self.options.seed,
        }
        write_built(folder, kind, files or {f"{kind}.jsonl": rows}, record)
        return f"Wrote {len(rows)} model-labelled rows to {folder}. Rejected: {told}."

    def _ask(self, step: str, probes: Mapping[str, Probe], helpers: Sequence[Helper]) -> dict[str, list[Record]]:
        answers, runners = Answers(self._context), [self._context.helper(helper) for helper in helpers]
        answers.request(step, (([(runner, probe) for runner in runners], [id_]) for id_, probe in probes.items()))
        answers.run()
        found = {}
        for id_, probe in probes.items():
            outcomes = [answers.get(runner, probe) for runner in runners]
            if failed := next((outcome for outcome in outcomes if outcome.status != "ok"), None):
                self.reject(id_, f"{step} failed: {failed.status}")
            else:
                found[id_] = [outcome.record for outcome in outcomes]
        return found

    def _describe(self, helper: Helper) -> dict[str, str]:
        return {"model": helper.spec.path, "key": self._context.helper(helper).key}

    def _agreement(self) -> float | None:
        """The share of pairs of judges that gave the same verdict on a check."""
        pairs = [one == other for votes in self._votes for n, one in enumerate(votes) for other in votes[:n]]
        return sum(pairs) / len(pairs) if pairs else None
