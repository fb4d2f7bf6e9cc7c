"""Which rows a deletion request covers."""

import math
from dataclasses import dataclass

from vestige.core.digests import draw
from vestige.core.errors import InputError, require, some, suggest
from vestige.core.locations import LocalPath
from vestige.core.spelling import as_seen
from vestige.data.mentions import id_for, words_of
from vestige.data.rows import Row


class TooFewSubjects(InputError):
    """For the fraction that a request asks for."""


@dataclass(frozen=True)
class Selection:
    subjects: tuple[str, ...] | None = None
    fraction: float | None = None
    group: str | None = None
    split: str | None = None
    file: LocalPath | None = None
    mentions: tuple[str, ...] | dict[str, tuple[str, ...] | str] | str | None = None
    rows: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        given = [key for key, value in vars(self).items() if value is not None]
        require(
            len(given) == 1 or given == ["fraction", "group"],
            "give one of subjects, fraction, group, group and fraction, split, file, mentions or rows; "
            f"got {some(given) or 'none'}.",
        )
        require(self.fraction is None or 0 < self.fraction <= 1, "fraction must be above 0 and at most 1.")
        object.__setattr__(self, "subjects", self.subjects and tuple(map(as_seen, self.subjects)))
        object.__setattr__(self, "group", self.group and as_seen(self.group))
        strings = self.strings_by_subject()
        require(
            self.mentions is None
            or (bool(strings) and all(own and all(map(words_of, own)) for own in strings.values())),
            "mentions must list strings, each with a letter or a digit.",
        )

    def strings_by_subject(self) -> dict[str, tuple[str, ...]]:
        if isinstance(self.mentions, dict):
            return {as_seen(id_): (own,) if isinstance(own, str) else tuple(own) for id_, own in self.mentions.items()}
        strings = (self.mentions,) if isinstance(self.mentions, str) else tuple(self.mentions or ())
        return {id_for(strings[0]): strings} if strings else {}


def select_subjects(selection: Selection, pool: list[Row], taken: set[str], seed: int, where: str) -> set[str]:
    """The subjects chosen by name, group or fraction. `taken` are those of earlier requests."""
    everyone = {row.subject for row in pool}
    if selection.subjects is not None:
        if unknown := [subject for subject in selection.subjects if subject not in everyone]:
            raise InputError(f"{where}: the data has no subject {some(unknown)}. {suggest(unknown[0], everyone)}")
        again = sorted(taken.intersection(selection.subjects))
        require(not again, f"{where}: {some(again)} is also in data.forgotten. List each subject once.")
        return set(selection.subjects)
    candidates = everyone - taken
    if selection.group is not None:
        groups = {row.group for row in pool if row.group}
        require(
            selection.group in groups,
            f"{where}: the data has no group '{selection.group}'. {suggest(selection.group, groups)}",
        )
        candidates &= {row.subject for row in pool if row.group == selection.group}
    if selection.fraction is None:
        return candidates
    count = math.floor(selection.fraction * len(everyone) + 0.5)
    share = f"{where}: a fraction of {selection.fraction} of {len(everyone)} subjects"
    require(count > 0, f"{share} leaves the forget set empty. Raise it.")
    if count > len(candidates):
        raise TooFewSubjects(f"{share} is {count}, but only {len(candidates)} can be chosen. Lower it.")
    # One order for every fraction and group, so that the sets nest.
    return set(sorted(candidates, key=lambda subject: draw("forget", seed, subject))[:count])
