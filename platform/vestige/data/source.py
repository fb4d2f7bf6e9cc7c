"""The base of every data set: it reads rows, and this splits them into forget, retain and the rest."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from vestige.core.errors import InputError, require, some, suggest
from vestige.core.spelling import look_alikes
from vestige.data.decoding import decoding
from vestige.data.mentions import Mentions
from vestige.data.requests import read_known_rows, read_list
from vestige.data.rows import Dataset, Row
from vestige.data.selection import Selection, select_subjects

POOL = "train"
"""The split that requests choose from. What they leave of it is `retain`."""
SPARED = "spared"
"""Rows that fine-tuning teaches, and that unlearning neither forgets nor trains on."""

Splits = dict[str, list[Row]]


@dataclass(frozen=True, kw_only=True)
class DataSource:
    forget: Selection | None = None
    forgotten: Selection | None = None
    limit: int | None = None
    context_in_prompt: bool = False
    encoding: str | None = None
    seed: int | None = None
    """In place of the job's, for the draw of the forget set and for invented data."""

    benchmarks: ClassVar[tuple[str, ...]] = ("qa",)
    """Those of a job that names none."""

    def __post_init__(self) -> None:
        require(self.limit is None or self.limit > 0, "limit must be at least 1.")
        try:
            b"    ".decode(self.encoding or "utf-8", errors="ignore")
        except (LookupError, ValueError) as error:
            raise InputError(f"there is no encoding '{self.encoding}'. Give one such as utf-8 or cp1250.") from error

    def read(self, seed: int, warnings: list[str]) -> Splits:
        """`POOL`, and any further splits. A split that a request names may repeat rows of the pool."""
        raise NotImplementedError

    def read_request(self, path: Path, pool: list[Row]) -> list[Row] | list[str]:
        """What a request's `file` holds: rows, or the names of subjects."""
        listed = read_list(path, pool)
        return read_known_rows(path, pool) if listed is None else listed

    def resolve(self, request: Selection) -> Selection:
        """For a data set whose authors published what some requests select."""
        return request

    def load(self, seed: int) -> Dataset:
        warnings: list[str] = []
        with decoding(self.encoding, warnings):
            splits = self.read(seed, warnings)
            pool, own = splits.pop(POOL, []), splits.get("forget", [])
            held = {row.id for rows in (pool, *splits.values()) for row in rows}
            searches: list[Mentions] = []
            forgotten = self._select("forgotten", self.forgotten, pool, splits, [], seed, searches)
            forget = self._select("forget", self.forget, pool, splits, forgotten, seed, searches)
        warnings += [text for search in searches for text in search.warnings()]
        removed = {row.id for row in forget + forgotten}
        if returned := sorted({row.subject for row in own if row.id not in removed}):
            warnings.append(
                f"data.forget takes the place of the data's own forget split, so {some(returned)} is retained."
            )
        if new := [row.id for row in forget + forgotten if row.id not in held]:
            warnings.append(f"The data does not hold the request's rows {some(new)}. They are forgotten as new rows.")
        warnings += _near_misses(
            [self.forget, self.forgotten], forget + forgotten, [r for r in pool if r.id not in removed]
        )
        splits = {
            "forget": forget,
            "retain": [row for row in pool if row.id not in removed],
            "forgotten": forgotten,
            **splits,
        }
        data = Dataset(
            {name: rows for name, rows in self._limited(splits).items() if rows},
            seed,
            warnings,
            self.context_in_prompt,
            {subject: found for search in searches for subject, found in search.describe().items()},
        )
        _check(data)
        return data

    def _select(
        self,
        name: str,
        selection: Selection | None,
        pool: list[Row],
        splits: Splits,
        taken: list[Row],
        seed: int,
        searches: list[Mentions],
    ) -> list[Row]:
        where = f"data.{name}"
        if selection is None:
            return splits.pop(name, [])
        selection = self.resolve(selection)
        # No later request takes back an earlier one.
        stay = splits.get(name, []) if name == "forgotten" else []
        if selection.split != name:
            # The request overrides the data's own choice, whose rows are then trained on like any others.
            known = {row.id for row in pool}
            pool.extend(row for row in splits.pop(name, []) if row.id not in known)
        listed = None if selection.file is None else self.read_request(Path(selection.file), pool)
        if selection.split is not None:
            require(
                selection.split in splits,
                f"{where}: the data has no split '{selection.split}'. {suggest(selection.split, splits)}",
            )
            rows = splits.pop(selection.split)
        elif strings := selection.strings_by_subject():
            searches.append(Mentions(strings, f"{where}.mentions"))
            searches[-1].claim([pool, *splits.values()])
            again = sorted(strings.keys() & {row.subject for row in taken})
            require(not again, f"{where}: {some(again)} is also in data.forgotten. List each subject once.")
            rows = [row for row in pool if row.subject in strings]
        elif selection.rows is not None:
            wanted = set(selection.rows)
            rows = [row for row in pool if row.id in wanted]
            unknown = sorted(wanted.difference(row.id for row in rows))
            require(not unknown, f"{where}: the data has no row with the id {some(unknown)}.")
        elif listed and isinstance(listed[0], Row):
            rows = [row for row in listed if isinstance(row, Row)]
        else:
            if listed is not None:
                selection = replace(selection, file=None, subjects=tuple(map(str, listed)))
            subjects = select_subjects(selection, pool, {row.subject for row in taken}, seed, where)
            rows = [row for row in pool if row.subject in subjects]
        chosen = {row.id for row in rows}
        rows = [*rows, *(row for row in stay if row.id not in chosen)]
        earlier = {row.id for row in taken}
        rows = [row for row in rows if row.id not in earlier]
        require(bool(rows), f"{where} selects no rows, so the {name} set is empty.")
        return rows

    def _limited(self, splits: Mapping[str, list[Row]]) -> Mapping[str, list[Row]]:
        if self.limit is None:
            return splits
        dropped = set(list(dict.fromkeys(row.subject for row in splits["retain"]))[self.limit :])
        return {
            name: rows if name in ("forget", "forgotten") else [row for row in rows if row.subject not in dropped]
            for name, rows in splits.items()
        }


def _near_misses(requests: list[Selection | None], removed: list[Row], retained: list[Row]) -> Iterator[str]:
    """Names that only look alike stay apart, since they may be two people's."""
    subjects, groups = {row.subject for row in removed}, {each.group for each in requests if each and each.group}
    for what, chosen, others in (
        ("subjects", subjects, {row.subject for row in retained} - subjects),
        ("groups", groups, {row.group for row in retained} - groups),
    ):
        if pairs := look_alikes(chosen, others):
            named = some((f"{other!r} (like {own!r})" for own, other in pairs), 10)
            yield f"Retained {what} look like forgotten ones: {named}. If they are the same, spell them alike."


def _check(data: Dataset) -> None:
    require(
        not data.context_in_prompt or all(row.context for row in data.rows()),
        "data.context_in_prompt needs a context on every row.",
    )
    repeated = [id_ for id_, count in Counter(row.id for row in data.rows()).items() if count > 1]
    require(not repeated, f"The data has more than one row with the id {some(repeated)}. Make the ids unique.")
    for name in data.splits:
        require(
            bool(re.fullmatch(r"[\w .-]{1,64}", name, re.ASCII)),
            f"The split '{name}' needs a name of letters, digits, spaces and _-. alone.",
        )
    listed = {row.listed_as for row in data.rows("forget", "forgotten")}
    if rest := sorted(listed & data.subjects("retain")):
        data.warnings.append(
            f"Some rows of {some(rest)} have a mention, and their others are retained. "
            "If that is the person to forget, select them with subjects."
        )
    if partly := sorted(data.subjects("forget", "forgotten") & data.subjects("retain")):
        data.warnings.append(f"Only some rows of {some(partly)} are forgotten; the others are retained and trained on.")
