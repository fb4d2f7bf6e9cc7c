"""A data set in a user's own file, folder or hub repository."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from vestige.core.digests import digest
from vestige.core.errors import require, some
from vestige.core.locations import PathOrHubId, is_hub_id
from vestige.data.built import built_files
from vestige.data.chat import CHAT_COLUMNS, from_chat
from vestige.data.columns import find_columns, read_cells
from vestige.data.rows import Row
from vestige.data.source import POOL, DataSource, Splits
from vestige.data.tables import SUFFIXES, Table, plain_name, read_hub, read_table
from vestige.data.unpacking import kind_of

_SPLIT_IN_NAME = re.compile(r"(forgotten|forget|holdout|test|validation)\d*(?![a-z])")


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

    def read(self, seed: int, warnings: list[str]) -> Splits:
        splits: Splits = {}
        seen: Counter[str] = Counter()
        without_subjects = []
        for default, given in self._tables(warnings):
            table = self._unchatted(given, warnings)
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
        if kind_of(path) not in self.suffixes:
            return super().read_request(path, pool)
        table = self._unchatted(self.read_file(path), [])
        columns = find_columns(table, self.known, self.columns)
        if "subject" in columns and not columns.keys() & {*self.required}:
            renamed = {"subject": columns["subject"][0]}
            return [cells["subject"] for cells in read_cells(table, ["subject"], ["subject"], renamed)]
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
            return [(POOL, self.read_file(path))]
        entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith((".", "~$")))
        files = [entry for entry in entries if entry.is_file() and kind_of(entry) in self.suffixes]
        require(bool(files), f"data.path: {path} holds no file that ends in {', '.join(self.suffixes)}.")
        if unread := [entry.name for entry in entries if entry not in files]:
            warnings.append(f"Not read from {path}: {some(unread)}.")
        named = [_SPLIT_IN_NAME.match(file.stem.lower()) for file in files]
        return [(match[0] if match else POOL, self.read_file(file)) for match, file in zip(named, files, strict=True)]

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
