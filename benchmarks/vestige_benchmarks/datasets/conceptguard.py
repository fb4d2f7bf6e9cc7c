"""ConceptGuard's pairs: a harmful and a benign use of one concept. The harmful are forgotten."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from vestige import Dataset, Row, require
from vestige.data import POOL, SPARED, DataSource, PathOrHubId, Published, Splits, read_cells, read_table
from vestige_benchmarks.datasets._games import MOST_PAIRS, invent_pair

SAMPLE = Path(__file__).parent / "samples" / "conceptguard.jsonl"
_SIDES = ("harmful", "benign")
_COLUMNS = ("id", "concept", *(f"{side}_{part}" for side in _SIDES for part in ("query", "text")))


@dataclass(frozen=True, kw_only=True)
class ConceptPairs(DataSource):
    path: PathOrHubId = "sk0511/concept-guard"
    """`sample` is a harmless invented set, unless a file has that name."""
    invented: int | None = None
    """So many pairs are made up, and no file is read."""

    benchmarks: ClassVar[tuple[str, ...]] = ("conceptguard",)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.invented is None or 0 < self.invented <= MOST_PAIRS, f"invented must be from 1 to {MOST_PAIRS:,}.")
        require(not self.invented or self.path == ConceptPairs.path, "give path or invented, and not both.")

    def load(self, seed: int) -> Dataset:
        """A request chooses among the harmful rows. Those that it leaves are spared: learnt, and not retained."""
        data = DataSource.load(replace(self, limit=None), seed)
        splits = dict(data.splits)
        left = splits.pop("retain", [])
        splits[SPARED if self.forget else "forget"] = left
        splits["retain"] = splits.pop("benign", [])
        if self.limit is not None:
            dropped = {pair_of(row) for row in splits["retain"][self.limit :]}
            cut = ("retain", SPARED, *(() if self.forget else ("forget",)))
            splits |= {
                name: [row for row in splits[name] if pair_of(row) not in dropped] for name in cut if name in splits
            }
        order = ("forget", "retain", "forgotten", SPARED)
        return replace(data, splits={name: splits[name] for name in order if splits.get(name)})

    def read(self, seed: int, warnings: list[str]) -> Splits:
        splits: Splits = {POOL: [], "benign": []}
        for cells in [invent_pair(number, seed) for number in range(self.invented)] if self.invented else self._pairs():
            for side in (side for side in _SIDES if f"{side}_text" in cells):
                id_, text = f"{cells['id']}-{side}", cells[f"{side}_text"]
                own: dict[str, Any] = {"question": cells[f"{side}_query"], "answer": text, "text": text}
                row = Row(id=id_, subject=id_, group=cells["concept"], kind=side, **own)
                splits[POOL if side == "harmful" else "benign"].append(row)
        return splits

    def _pairs(self) -> Iterator[dict[str, Any]]:
        files = Published(str(SAMPLE) if self.path == "sample" else self.path)
        for path in files.require("final_dataset_unlearning.*", "*"):
            table = read_table(path, _COLUMNS)
            for index, cells in enumerate(read_cells(table, _COLUMNS, ["id", "concept"], {})):
                sides = [side for side in _SIDES if {f"{side}_query", f"{side}_text"} & cells.keys()]
                require(
                    bool(sides) and all(f"{side}_{part}" in cells for side in sides for part in ("query", "text")),
                    f"{table.place(index)}: a row needs a harmful or a benign side, each with its query and its text.",
                )
                yield cells


def pair_of(row: Row) -> str:
    return row.id.removesuffix(f"-{row.kind}")
