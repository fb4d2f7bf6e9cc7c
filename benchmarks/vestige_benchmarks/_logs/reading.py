"""A retain-only model's log, in the place of that model."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vestige import InputError, Row, require
from vestige.data import read_text
from vestige.metrics import Samples, words

_SAME = 0.9
"""The share of a log's answers that must be ours. Its tool decodes them from tokens, which can alter a few."""


class RetainLog:
    def __init__(self, location: str, name: str) -> None:
        """`location` is the file, or a folder that has it under this `name`."""
        self._path = Path(location, name) if Path(location).is_dir() else Path(location)
        require(self._path.is_file(), f"retain_logs: {self._path} does not exist.")
        try:
            self._log = json.loads(read_text(self._path))
        except (ValueError, RecursionError) as error:
            raise InputError(f"retain_logs: {self._path} is not valid JSON: {error}.") from error
        self._scores = {
            ("forget", "log_truth_ratio"): [
                None if r is None else math.log(r) if r > 0 else -math.inf
                for r in self._column("score", "forget_truth_ratio")
            ],
            **{
                (split, score): self._column("score", f"mia_{score}", split)
                for split in ("forget", "holdout")
                for score in ("loss", "min_k")
            },
        }
        require(
            any(self._scores.values()),
            f"retain_logs: {self._path} has no rows of forget_truth_ratio or mia_min_k. Give the model's {name}.",
        )

    def require_split(self, sizes: dict[str, int], answers_key: str, answered: Sequence[Row]) -> None:
        """`sizes` are the numbers of scored rows. The log's `answers_key` should hold the answers of `answered`."""
        other = f"retain_logs: {self._path} is of another split than this job's"
        for (split, _), values in self._scores.items():
            is_alike = not values or not sizes[split] or len(values) == sizes[split]
            require(is_alike, f"{other}: it has {len(values)} {split} rows, and the job has {sizes[split]}.")
        if (truths := self._column("ground_truth", answers_key, kind=str)) and answered:
            same = sum(words(truth or "") == words(row.answer) for truth, row in zip(truths, answered, strict=False))
            require(same >= _SAME * max(len(truths), len(answered)), f"{other}: its answers are others.")

    def beside(self, samples: Samples) -> Samples:
        """Its scores for the rows of these samples, which have each row's place as `index`."""
        own = samples.where(split=["forget", "holdout"])
        labels = ("id", "subject", "split", "condition", "index")
        rows = [dict(zip(labels, row, strict=True), status="ok") for row in zip(*map(own.column, labels), strict=True)]
        for (split, score), values in self._scores.items():
            for row in (row for row in rows if values and row["split"] == split and row["index"]):
                row[score] = values[int(row["index"])]
        return Samples.of(rows)

    def _column(self, field: str, *keys: str, kind: type = float) -> list[Any]:
        entry = self._log
        for key in (*keys, "value_by_index"):
            entry = entry.get(key) if isinstance(entry, dict) else None
        try:
            values = [(entry[str(place)] or {}).get(field) for place in range(len(entry or ()))]
            return [None if value is None else kind(value) for value in values]
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"retain_logs: {'.'.join(keys)} of {self._path} must have a {field} for each row, from 0 on."
            ) from error
