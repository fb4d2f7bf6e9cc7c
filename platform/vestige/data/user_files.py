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
from vestige.data.columns import find_columns, read_cells, require_parts_used
from vestige.data.decoding import decoding
from vestige.data.file_names import splits_of_files
from vestige.data.formats.records import CHAT, COLUMNS, Reader
from vestige.data.formats.values import as_aside
from vestige.data.requests import read_list, subjects_in
from vestige.data.rows import Dataset, Row
from vestige.data.source import POOL, DataSource, Splits
from vestige.data.tables import SUFFIXES, Table, plain_name, read_hub, read_table
from vestige.data.unpacking import kind_of

_OF_ANY_ROW = ("id", "subject", "group", "split")
_BESIDE_AN_ANSWER = ("rejected", "rejected_messages", "rejected_response", CHAT)


@dataclass(frozen=True, kw_only=True)
class UserFiles(DataSource):
    path: PathOrHubId
    config: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] | None = None
    """The split of a folder's files and inner folders, where their names do not say it."""
    facts: LocalPath | None = None
    train_on: Literal["assistant", "all"] | None = None

    required: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]]
    suffixes: ClassVar[tuple[str, ...]] = SUFFIXES

    @property
    def known(self) -> tuple[str, ...]:
        return (*self.required, *_OF_ANY_ROW, *self.optional)

    def read_file(self, path: Path) -> Table:
        shrink = None if "text" in self.required else self._reader()
        return read_table(path, [*self.known, *self.columns.values(), *COLUMNS, CHAT], shrink=shrink)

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
        defaults, given = zip(*self.tables(), strict=True)
        tables, required = self._unchatted(given)
        for default, table in zip(defaults, tables, strict=True):
            require_parts_used(table, self.known, self.columns, [*_BESIDE_AN_ANSWER, *(self.ignore or ())])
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
            for _, table in self.tables():
                names = {plain_name(column) for column in table.columns}
                own = {name for name in ("question", "text") if plain_name(self.columns.get(name, name)) in names}
                reader = Reader(self.columns, self.ignore or (), for_chats=True, train_on_all=False)
                chat_column, _, answer = reader.columns_in(dict.fromkeys(names))
                if chat_column:
                    own.add("messages")
                elif answer and not own:
                    own.add("question")
                found[kind_of(Path(table.source)) in (".txt", ".md")] |= own
        return found[False] or found[True]

    def read_request(self, path: Path, pool: list[Row]) -> list[Row] | list[str]:
        column = self.columns.get("subject", "subject")
        listed = read_list(path, pool, column)
        if listed is not None and self.is_list(path, listed, pool):
            return listed
        (table,), required = self._unchatted([self.read_file(path)], any(row.messages for row in pool))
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

    def _reader(self) -> Reader:
        return Reader(self.columns, self.ignore or (), "messages" in self.required, self.train_on == "all")

    def _unchatted(self, tables: Sequence[Table], as_chats: bool = False) -> tuple[list[Table], tuple[str, ...]]:
        """Also returns the columns that hold the rows. Chats that are all one exchange can be read as questions."""
        if "text" in self.required:
            return list(tables), self.required
        tables = [table.converted(self._reader()) for table in tables]
        records = [record for table in tables for record in table.records if CHAT in record]
        are_long = any(self.train_on or not record[CHAT].exchange for record in records)
        if as_chats or are_long or "messages" in self.required:
            for record in records:
                record["messages"] = record[CHAT].messages
            return tables, ("messages",)
        question, answer = (self.columns.get(name, name) for name in ("question", "answer"))
        for record in records:
            record[question], record[answer] = record[CHAT].exchange
        return tables, self.required

    def tables(self) -> list[tuple[str, Table]]:
        """Each table, with the split of those rows that name none."""
        if is_hub_id(self.path):
            return list(read_hub(self.path, self.config).items())
        path = Path(self.path)
        require(path.exists(), f"data.path: {path} does not exist.")
        if built := built_files(path):
            return [("holdout" if "hold_out" in file.name else POOL, self.read_file(file)) for file in built]
        if not path.is_dir():
            return [(POOL, self.read_file(path))]
        files = splits_of_files(path, self.suffixes, self.files or {}, self.ignore or ())
        return [(split or POOL, self.read_file(file)) for file, split in files.items()]

    def _rows(self, table: Table, content_columns: tuple[str, ...], seen: Counter[str]) -> list[tuple[str, Row]]:
        known = self.known if content_columns == self.required else (*content_columns, *_OF_ANY_ROW, "name")
        read_as_chat = {"messages", "question", "answer"} - {*known} | {"messages"} if CHAT in table.columns else ()
        renamed = {name: column for name, column in self.columns.items() if name not in read_as_chat}
        present = find_columns(table, known, renamed)
        # A row with no subject beside rows with one would slip past a request for that subject.
        required = [*content_columns, *(["subject"] if "subject" in present else [])]
        settled = {CHAT, *map(plain_name, self.ignore or ()), *(plain_name(own[0]) for own in present.values())}
        others = [column for column in table.columns if plain_name(column) not in settled]
        rows = []
        for index, cells in enumerate(read_cells(table, known, required, renamed)):
            record = table.records[index]
            aside = as_aside({column: record.get(column) for column in others}) if others else ""
            cells["aside"] = f"{record[CHAT].aside}\n{aside}".strip() if CHAT in record else aside
            split = cells.pop("split", "")
            if "id" not in cells:
                # From the content, so that an id outlives a change of order or format.
                content = digest(cells.get("subject"), *(cells[name] for name in content_columns))[:12]
                seen[content] += 1
                cells["id"] = content if seen[content] == 1 else f"{content}-{seen[content]}"
            rows.append((split, Row(**{"subject": cells["id"], **cells}, origin=table.place(index))))
        return rows
