"""The base of every data set: it reads rows, and this splits them into forget, retain and the rest."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from vestige.core.errors import InputError, require, some, suggest
from vestige.data.decoding import decoding
from vestige.data.requests import read_known_rows, read_list
from vestige.data.rows import Dataset, Row
from vestige.data.search.answers import Answers, Find, question_about
from vestige.data.selection import Selection, select_subjects

POOL = "train"
"""The split that requests choose from. What they leave of it is `retain`."""
SPARED = "spared"
"""Rows that fine-tuning teaches, and that unlearning neither forgets nor trains on."""

Splits = dict[str, list[Row]]
_UNASKED = "a row of the subject that the request does not list"


@dataclass
class _Request:
    """What selecting the rows has brought up so far."""

    answers: Answers
    mentions: dict[str, Any] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class DataSource:
    forget: Selection | None = None
    forgotten: Selection | None = None
    take: tuple[str, ...] | None = None
    leave: tuple[str, ...] | None = None
    """Of the rows that may be a forgotten subject's, those that are and those that are not, by spelling or id."""
    limit: int | None = None
    context_in_prompt: bool = False
    encoding: str | None = None
    ignore: tuple[str, ...] | None = None
    """Columns, and a folder's files, that are no part of the data."""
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
        request = _Request(Answers(self.take or (), self.leave or ()))
        with decoding(self.encoding, request.doubts):
            splits = self.read(seed, warnings)
            pool, own = splits.pop(POOL, []), splits.get("forget", [])
            held = {row.id for rows in (pool, *splits.values()) for row in rows}
            forgotten = self._select("forgotten", self.forgotten, pool, splits, [], seed, request)
            forget = self._select("forget", self.forget, pool, splits, forgotten, seed, request)
        _add_strays([(self.forgotten, forgotten), (self.forget, forget)], pool, request)
        request.answers.require_used()
        removed = {row.id for row in forget + forgotten}
        if returned := sorted({row.subject for row in own if row.id not in removed}):
            warnings.append(
                f"data.forget takes the place of the data's own forget split, so {some(returned)} is retained."
            )
        if new := [row.id for row in forget + forgotten if row.id not in held]:
            warnings.append(f"The data does not hold the request's rows {some(new)}. They are forgotten as new rows.")
        retain = [row for row in pool if row.id not in removed]
        partly = {row.subject for row in forget + forgotten} & {row.subject for row in retain}
        if partly:
            warnings.append(
                f"Only some rows of {some(sorted(partly))} are forgotten; the others are retained and trained on."
            )
        left = {row.id: Find(row, row.subject, _UNASKED, row.subject) for row in retain if row.subject in partly}
        left |= {row.id: find for row in retain if (find := request.answers.left.get(row.id))}
        splits = {"forget": forget, "retain": retain, "forgotten": forgotten, **splits}
        data = Dataset(
            {name: rows for name, rows in self._limited(splits).items() if rows},
            seed,
            warnings,
            self.context_in_prompt,
            request.mentions,
            left=[find.describe() for find in left.values()],
            doubts=request.doubts,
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
        request: _Request,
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
            from vestige.data.search.request import claim

            request.mentions |= claim(strings, [pool, *splits.values()], request.answers, f"{where}.mentions")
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


def _add_strays(requests: list[tuple[Selection | None, list[Row]]], pool: list[Row], request: _Request) -> None:
    """Adds to each request's rows those that the user takes, of the retained ones that may belong with them.

    An unanswered doubt is an error if the request names whom it is about. A split or a draw is what it is, and so is
    a row that two subjects share: there the doubt is only about a verdict.
    """
    for selection, rows in (each for each in requests if each[1]):
        from vestige.data.search import strays

        removed = {row.id for _, own in requests for row in own}
        retained = [row for row in pool if row.id not in removed]
        searched = [row for row in rows if row.subject not in request.mentions]
        whole = {row.subject for row in searched} - {row.subject for row in retained}
        group = selection.group if selection else None
        finds = (
            [*strays.alike(searched, retained, group), *strays.naming(searched, retained, whole)] if searched else []
        )
        is_named = selection is not None and bool(selection.subjects or selection.file)
        pressing = {find.row.id for find in finds if is_named or (group and find.spelling == find.row.group)}
        first: dict[str, Find] = {}
        for find in [*finds, *strays.copies(rows, retained)]:
            first.setdefault(find.row.id, find)
        names = {row.subject: row.name for row in rows}
        unanswered = []
        for find in first.values():
            takes, row = request.answers.takes(find), find.row
            if takes:
                name, listed = names.get(find.subject, row.name), row.listed_as or row.subject
                rows.append(replace(row, subject=find.subject, name=name, listed_as=listed))
            elif takes is None:
                unanswered.append(find)
        if any(find.row.id in pressing for find in unanswered):
            raise InputError(question_about(unanswered))
        if unanswered:
            request.doubts.append(question_about(unanswered))


def _check(data: Dataset) -> None:
    require(
        not data.context_in_prompt or any(row.context for row in data.rows()),
        "data.context_in_prompt needs a context, and no row has one.",
    )
    repeated = [id_ for id_, count in Counter(row.id for row in data.rows()).items() if count > 1]
    require(not repeated, f"The data has more than one row with the id {some(repeated)}. Make the ids unique.")
    for name in data.splits:
        require(
            bool(re.fullmatch(r"[\w .-]{1,64}", name, re.ASCII)),
            f"The split '{name}' needs a name of letters, digits, spaces and _-. alone.",
        )
