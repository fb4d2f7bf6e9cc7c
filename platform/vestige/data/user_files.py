"""A data set in a user's own file, folder or hub repository."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from vestige.core.digests import digest
from vestige.core.errors import require, some
from vestige.core.locations import PathOrHubId, is_hub_id
from vestige.data.built import built_files
from vestige.data.chat import CHAT_COLUMNS, from_chat
from vestige.data.columns import find_columns, read_cells, unused_parts
from vestige.data.file_names import looks_held_out, split_named
from vestige.data.requests import read_list, subjects_in
from vestige.data.rows import Row
from vestige.data.source import POOL, DataSource, Splits
from vestige.data.tables import SUFFIXES, Table, plain_name, read_hub, read_table
from vestige.data.unpacking import kind_of


@dataclass(frozen=True, kw_only=True)
class UserFiles(DataSource):
    path: PathOrHubId
    config: str | None = None
    columns: dict[str, str] = field(default_factory=dict)

    required: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]]
    suffixes: ClassVar[tuple[str, ...]] = SUFFIXES

    @property
    def known(self) -> tuple[str, ...]:
        return (*self.required, "id", "subject", "group", "split", *self.optional)

    def read_file(self, path: Path) -> Table:
        return read_table(path, [*self.known, *self.columns.values(), *CHAT_COLUMNS])

    def is_list(self, path: Path, lines: list[str], pool: list[Row]) -> bool:
        """Whether a request's lines are subjects, for data in which they could be a row."""
        return True

    def read(self, seed: int, warnings: list[str]) -> Splits:
        splits: Splits = {}
        seen: Counter[str] = Counter()
        without_subjects = []
        for default, given in self._tables(warnings):
            table = self._unchatted(given, warnings)
            warnings += unused_parts(table, self.known, self.columns)
            if "subject" not in find_columns(table, self.known, self.columns):
                without_subjects.append(table.source)
            for split, row in self._rows(table, seen):
                name = plain_name(split or default)
                splits.setdefault(POOL if name in ("retain", "full") else name, []).append(row)
        if without_subjects:
            warnings.append(
                f"{some(without_subjects, 1)}: there is no subject column, so each row is its own subject. "
                "If rows share a person, name the column as data.columns.subject."
            )
        if len(splits) == 1 and not splits.keys() & {"forget", "forgotten"}:
            return {POOL: splits.popitem()[1]}
        return splits

    def read_request(self, path: Path, pool: list[Row]) -> list[Row] | list[str]:
        column = self.columns.get("subject", "subject")
        listed = read_list(path, pool, column)
        if listed is not None and self.is_list(path, listed, pool):
            return listed
        table = self._unchatted(self.read_file(path), [])
        columns, content = (
            find_columns(table, self.known, self.columns),
            [self.columns.get(n, n) for n in self.required],
        )
        if subjects := subjects_in(table, column, content) or subjects_in(table, "subject", content):
            return subjects
        # A row that the data holds too must leave the retain set, whatever the request calls it.
        copies: dict[str, list[Row]] = {}
        for row in pool:
            copies.setdefault(row.fingerprint, []).append(row)
        ids = {row.id for row in pool}
        rows: dict[str, Row] = {}
        for _, row in self._rows(table, Counter()):
            same = [copy for copy in copies.get(row.fingerprint, []) if copy.subject == row.subject]
            same = same if same or "subject" in columns else copies.get(row.fingerprint, [])
            require(
                bool(same) or (row.id not in ids and row.id not in rows),
                f"{path}: the id {row.id} belongs to another row too. Make the ids unique.",
            )
            rows |= {found.id: found for found in same or [row]}
        return list(rows.values())

    def _unchatted(self, table: Table, warnings: list[str]) -> Table:
        return from_chat(table, warnings) if "question" in self.required and "question" not in self.columns else table

    def _tables(self, warnings: list[str]) -> list[tuple[str, Table]]:
        """Each table, with the split of those rows that name none."""
        if is_hub_id(self.path):
            return list(read_hub(self.path, self.config).items())
        path = Path(self.path)
        require(path.exists(), f"data.path: {path} does not exist.")
        if built := built_files(path):
            return [("holdout" if "hold_out" in file.name else POOL, self.read_file(file)) for file in built]
        if not path.is_dir():
            warnings += _doubts([path])
            return [(POOL, self.read_file(path))]
        entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith((".", "~$")))
        files = [entry for entry in entries if entry.is_file() and kind_of(entry) in self.suffixes]
        require(bool(files), f"data.path: {path} holds no file that ends in {', '.join(self.suffixes)}.")
        if unread := [entry.name for entry in entries if entry not in files]:
            warnings.append(f"Not read from {path}: {some(unread)}.")
        named = {file: split_named(file, files) or POOL for file in files}
        is_one_split = len({*named.values()}) == 1 and not {*named.values()} & {"forget", "forgotten"}
        warnings += _doubts([file for file, split in named.items() if split == POOL or is_one_split])
        return [(split, self.read_file(file)) for file, split in named.items()]

    def _rows(self, table: Table, seen: Counter[str]) -> list[tuple[str, Row]]:
        present = find_columns(table, self.known, self.columns)
        # A row with no subject beside rows with one would slip past a request for that subject.
        required = [*self.required, *(["subject"] if "subject" in present else [])]
        rows = []
        for cells in read_cells(table, self.known, required, self.columns):
            split = cells.pop("split", "")
            if "id" not in cells:
                # From the content, so that an id outlives a change of order or format.
                content = digest(cells.get("subject"), *(cells[name] for name in self.required))[:12]
                seen[content] += 1
                cells["id"] = content if seen[content] == 1 else f"{content}-{seen[content]}"
            rows.append((split, Row(**{"subject": cells["id"], **cells})))
        return rows


def _doubts(pooled: list[Path]) -> list[str]:
    names = some(file.name for file in pooled if looks_held_out(file))
    advice = "To keep such rows apart, give them a split column, or put them in holdout.csv beside the others."
    return [f"{names} is named like a split of its own, and is read as training data. {advice}"] if names else []
