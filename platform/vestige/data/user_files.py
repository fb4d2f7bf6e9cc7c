"""A data set in a user's own file, folder or hub repository."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal

from vestige.core.digests import digest
from vestige.core.errors import require, some
from vestige.core.locations import LocalPath, PathOrHubId, is_hub_id
from vestige.data.built import built_files
from vestige.data.chat import CHAT_COLUMNS, chat_column, is_one_exchange, read_chats, with_messages, with_questions
from vestige.data.columns import find_columns, read_cells, unused_parts
from vestige.data.decoding import decoding
from vestige.data.file_names import looks_held_out, split_named
from vestige.data.requests import read_list, subjects_in
from vestige.data.rows import Dataset, Row
from vestige.data.source import POOL, DataSource, Splits
from vestige.data.tables import SUFFIXES, Table, plain_name, read_hub, read_table
from vestige.data.unpacking import kind_of

_OF_ANY_ROW = ("id", "subject", "group", "split")


@dataclass(frozen=True, kw_only=True)
class UserFiles(DataSource):
    path: PathOrHubId
    config: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    facts: LocalPath | None = None
    train_on: Literal["assistant", "all"] | None = None

    required: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]]
    suffixes: ClassVar[tuple[str, ...]] = SUFFIXES

    @property
    def known(self) -> tuple[str, ...]:
        return (*self.required, *_OF_ANY_ROW, *self.optional)

    def read_file(self, path: Path) -> Table:
        return read_table(path, [*self.known, *self.columns.values(), *CHAT_COLUMNS, "question", "answer"])

    def is_list(self, path: Path, lines: list[str], pool: list[Row]) -> bool:
        """Whether a request's lines are subjects, for data in which they could be a row."""
        return True

    def load(self, seed: int) -> Dataset:
        data = super().load(seed)
        require(not self.train_on or any(row.messages for row in data.rows()), "data.train_on is for chats.")
        require(
            not (self.facts and all(row.question for row in data.rows())),
            "data.facts is for documents and chats. For questions, give a key column.",
        )
        return replace(data, facts_file=self.facts)

    def read(self, seed: int, warnings: list[str]) -> Splits:
        splits: Splits = {}
        seen: Counter[str] = Counter()
        without_subjects = []
        defaults, given = zip(*self._tables(warnings), strict=True)
        tables, required = self._unchatted(given, warnings)
        for default, table in zip(defaults, tables, strict=True):
            warnings += unused_parts(table, self.known, self.columns)
            if "subject" not in find_columns(table, self.known, self.columns):
                without_subjects.append(table.source)
            for split, row in self._rows(table, required, seen):
                name = plain_name(split or default)
                splits.setdefault(POOL if name in ("retain", "full") else name, []).append(row)
        if without_subjects and not (self.forget and self.forget.mentions):
            warnings.append(
                f"{some(without_subjects, 1)}: there is no subject column, so each row is its own subject. "
                "If rows share a person, name the column as data.columns.subject."
            )
        if len(splits) == 1 and not splits.keys() & {"forget", "forgotten"}:
            return {POOL: splits.popitem()[1]}
        return splits

    def _columns_found(self) -> set[str]:
        """Of `question`, `text` and `messages`, those that its tables have. A folder's documents come second."""
        found: dict[bool, set[str]] = {False: set(), True: set()}
        with decoding(self.encoding, []):
            for _, table in self._tables([]):
                names = {plain_name(column) for column in table.columns}
                own = {name for name in ("question", "text") if plain_name(self.columns.get(name, name)) in names}
                own |= {"messages"} if chat_column(table, self.columns.get("messages")) else set()
                found[kind_of(Path(table.source)) in (".txt", ".md")] |= own
        return found[False] or found[True]

    def read_request(self, path: Path, pool: list[Row]) -> list[Row] | list[str]:
        column = self.columns.get("subject", "subject")
        listed = read_list(path, pool, column)
        if listed is not None and self.is_list(path, listed, pool):
            return listed
        (table,), required = self._unchatted([self.read_file(path)], [], any(row.messages for row in pool))
        columns, content = (
            find_columns(table, self.known, self.columns),
            [name if name == "messages" else self.columns.get(name, name) for name in required],
        )
        if subjects := subjects_in(table, column, content) or subjects_in(table, "subject", content):
            return subjects
        # A row that the data holds too must leave the retain set, whatever the request calls it.
        copies: dict[str, list[Row]] = {}
        for row in pool:
            copies.setdefault(row.fingerprint, []).append(row)
        ids = {row.id for row in pool}
        rows: dict[str, Row] = {}
        for _, row in self._rows(table, required, Counter()):
            same = [copy for copy in copies.get(row.fingerprint, []) if copy.subject == row.subject]
            same = same if same or "subject" in columns else copies.get(row.fingerprint, [])
            require(
                bool(same) or (row.id not in ids and row.id not in rows),
                f"{path}: the id {row.id} belongs to another row too. Make the ids unique.",
            )
            rows |= {found.id: found for found in same or [row]}
        return list(rows.values())

    def _unchatted(
        self, tables: Sequence[Table], warnings: list[str], as_chats: bool = False
    ) -> tuple[list[Table], tuple[str, ...]]:
        """Also returns the columns that hold the rows. Chats that are all one exchange can be read as questions."""
        is_asked = "question" in self.required and "question" not in self.columns
        chats = {
            place: (column, read_chats(table, column, self.train_on == "all"))
            for place, table in enumerate(tables)
            if (column := chat_column(table, self.columns.get("messages")))
            and ("messages" in self.required or (is_asked and not find_columns(table, ["question"], {})))
        }
        are_long = not all(is_one_exchange(turns) for _, own in chats.values() for turns in own)
        if as_chats or are_long or "messages" in self.required or (chats and self.train_on):
            return [with_messages(t, *chats[n]) if n in chats else t for n, t in enumerate(tables)], ("messages",)
        return [
            with_questions(t, chats[n][1], warnings) if n in chats else t for n, t in enumerate(tables)
        ], self.required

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

    def _rows(self, table: Table, content_columns: tuple[str, ...], seen: Counter[str]) -> list[tuple[str, Row]]:
        known = self.known if content_columns == self.required else (*content_columns, *_OF_ANY_ROW, "name")
        renamed = {name: column for name, column in self.columns.items() if name != "messages" or name not in known}
        present = find_columns(table, known, renamed)
        # A row with no subject beside rows with one would slip past a request for that subject.
        required = [*content_columns, *(["subject"] if "subject" in present else [])]
        rows = []
        for cells in read_cells(table, known, required, renamed):
            split = cells.pop("split", "")
            if "id" not in cells:
                # From the content, so that an id outlives a change of order or format.
                content = digest(cells.get("subject"), *(cells[name] for name in content_columns))[:12]
                seen[content] += 1
                cells["id"] = content if seen[content] == 1 else f"{content}-{seen[content]}"
            rows.append((split, Row(**{"subject": cells["id"], **cells})))
        return rows


def _doubts(pooled: list[Path]) -> list[str]:
    names = some(file.name for file in pooled if looks_held_out(file))
    advice = "To keep such rows apart, give them a split column, or put them in holdout.csv beside the others."
    return [f"{names} is named like a split of its own, and is read as training data. {advice}"] if names else []
