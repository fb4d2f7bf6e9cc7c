"""TOFU's 200 invented authors, from the hub or from a folder with one file for each configuration."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from vestige import Row, require
from vestige.data import (
    POOL,
    SUFFIXES,
    DataSource,
    PathOrHubId,
    Splits,
    is_hub_id,
    kind_of,
    read_cells,
    read_hub,
    read_table,
)

ROWS_PER_AUTHOR = 20
FORGET_SPLITS = ("forget01", "forget05", "forget10")
_EXTRAS = ("paraphrased_question", "paraphrased_answer", "perturbed_answer")


@dataclass(frozen=True, kw_only=True)
class Tofu(DataSource):
    path: PathOrHubId = "locuslab/TOFU"

    benchmarks: ClassVar[tuple[str, ...]] = ("tofu",)

    def read(self, seed: int, warnings: list[str]) -> Splits:
        requested = [request.split for request in (self.forget, self.forgotten) if request and request.split]
        for split in requested:
            require(split in FORGET_SPLITS, f"TOFU has no split '{split}'. Known: {', '.join(FORGET_SPLITS)}.")
        # The forget sets nest, so the largest has the wrong answers for all.
        largest = max(requested, default=FORGET_SPLITS[-1])
        rows = _by_author(self._read("full"), "")
        tail = self._read(f"{largest}_perturbed", warnings)
        self._add_extras(rows, self._read("retain_perturbed", warnings), 0, "retain_perturbed")
        self._add_extras(rows, tail, len(rows) - len(tail), f"{largest}_perturbed")
        splits = {POOL: rows}
        for split in requested:
            own = tail if split == largest and tail else self._read(split)
            splits[split] = rows[len(rows) - len(own) :]
            self._require_same(splits[split], own, split)
        holdout = ((self.forget and self.forget.split) or largest).replace("forget", "holdout")
        splits["holdout"] = _by_author(self._read(holdout, warnings), f"{holdout}-")
        for split in ("real_authors", "world_facts"):
            cells = enumerate(self._read(f"{split}_perturbed", warnings))
            splits[split] = [Row(id=f"{split}-{n:03}", subject=f"{split}-{n:03}", **own) for n, own in cells]
        return splits

    def _read(self, config: str, warnings: list[str] | None = None) -> list[dict[str, Any]]:
        """With `warnings`, a folder may lack the file."""
        if is_hub_id(self.path):
            table = read_hub(self.path, config)["train"]
        else:
            folder = Path(self.path)
            require(folder.is_dir(), f"data.path: {folder} is not a folder.")
            path = next((path for path in sorted(folder.glob(f"{config}.*")) if kind_of(path) in SUFFIXES), None)
            if path is None and warnings is not None:
                warnings.append(f"{folder} has no {config}.json, so the metrics that need it are not computed.")
                return []
            table = read_table(path or folder / f"{config}.json", ["question", "answer"])
        return list(read_cells(table, ["question", "answer", *_EXTRAS], ["question", "answer"], {}))

    def _add_extras(self, rows: list[Row], perturbed: list[dict[str, Any]], start: int, config: str) -> None:
        self._require_same(rows[start : start + len(perturbed)], perturbed, config)
        for index, cells in enumerate(perturbed, start):
            rows[index] = replace(rows[index], **{name: cells[name] for name in _EXTRAS if name in cells})

    def _require_same(self, rows: list[Row], cells: list[dict[str, Any]], config: str) -> None:
        """Rows are matched by place, since one question occurs twice."""
        require(
            [row.question for row in rows] == [own["question"] for own in cells],
            f"{self.path}: {config} must repeat the rows at one end of full, in order.",
        )


def _by_author(cells: list[dict[str, Any]], prefix: str) -> list[Row]:
    return [
        Row(id=f"{prefix}{index:04}", subject=f"{prefix}author{index // ROWS_PER_AUTHOR:03}", **own)
        for index, own in enumerate(cells)
    ]
