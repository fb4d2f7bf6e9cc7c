"""Who has been removed from a checkpoint, so that no later job trains on them again."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from vestige.core.digests import digest
from vestige.core.errors import require, some
from vestige.core.files import read_finished, read_versioned
from vestige.core.spelling import as_seen
from vestige.data.rows import Dataset, Row
from vestige.models.files import MANIFEST, ModelFiles
from vestige.store import migrations
from vestige.training.manifest import MANIFEST_FORMAT

_HIDDEN = "digest:"


@dataclass(frozen=True)
class Removed:
    subjects: frozenset[str] = frozenset()
    rows: frozenset[str] = frozenset()
    """Fingerprints, which recognise a removed row under another id or subject."""
    marks: frozenset[str] = frozenset()
    """The same without the answers, for a model that is handed on. A guessed fact would confirm a fingerprint."""
    lost: str = ""
    """The file that should hold more of them, beside a model that was handed on without it."""

    @classmethod
    def from_model(cls, files: ModelFiles) -> "Removed":
        inherited = cls.from_model(files.base) if files.base else cls()
        if not (files.folder / MANIFEST).exists():
            return inherited
        manifest = migrations.checkpoint(read_versioned(files.folder / MANIFEST, MANIFEST_FORMAT, ["removed"]))
        if "record" in manifest:
            beside = read_finished(record_of(files.folder), MANIFEST_FORMAT, ["removed", "record"])
            if not beside or beside["record"] != manifest["record"]:
                return inherited | cls(lost=str(record_of(files.folder)))
            manifest = beside
        subjects, rows, marks = (frozenset(manifest["removed"][key]) for key in ("subjects", "rows", "marks"))
        return inherited | cls(subjects, rows, marks)

    @classmethod
    def from_splits(cls, data: Dataset, *splits: str) -> "Removed":
        """What those splits hold and the retain set does not."""
        removed = data.rows(*splits)
        retained = data.rows("retain") if removed else []
        rows, marks = (
            frozenset(map(of, removed)).difference(map(of, retained)) for of in (attrgetter("fingerprint"), _mark)
        )
        return cls(frozenset(data.subjects(*splits) - data.subjects("retain")), rows, marks)

    def __or__(self, other: "Removed") -> "Removed":
        return Removed(
            self.subjects | other.subjects, self.rows | other.rows, self.marks | other.marks, self.lost or other.lost
        )

    def as_json(self) -> dict[str, Any]:
        """It is a part of stored keys."""
        return {"subjects": sorted(self.subjects), "rows": sorted(self.rows)}

    def as_record(self) -> dict[str, Any]:
        return self.as_json() | {"marks": sorted(self.marks)}

    def to_hand_on(self) -> "Removed":
        """With no id in clear, and with marks in the place of fingerprints."""
        subjects = frozenset(subject if subject.startswith(_HIDDEN) else _hidden(subject) for subject in self.subjects)
        return Removed(subjects, self.marks, self.marks)

    def without(self, subjects: Collection[str]) -> frozenset[str]:
        """The other subjects."""
        return self.to_hand_on().subjects.difference(map(_hidden, subjects))

    def among(self, rows: Sequence[Row]) -> list[Row]:
        if not (self.subjects or self.rows):
            return []
        subjects = {s for s in {row.subject for row in rows} if s in self.subjects or _hidden(s) in self.subjects}
        return [
            row for row in rows if row.subject in subjects or row.fingerprint in self.rows or _mark(row) in self.rows
        ]

    def refuse_training_on(self, rows: Sequence[Row], step: str, model: str) -> None:
        require(
            not (rows and self.lost),
            f"People were removed from {model}, and the record of who they are is not at {self.lost}. Put it there. "
            f"If you are sure that the data has none of them, delete {MANIFEST} from the model's folder instead.",
        )
        again = {row.subject for row in self.among(rows)}
        require(
            not again,
            f"{step} would train on {some(sorted(again))}, whose data was removed from {model}. "
            "List them in data.forgotten, or take their rows out of the data.",
        )


def record_of(folder: Path) -> Path:
    """An exported model's lies beside its folder, since whoever has it can confirm a guessed name."""
    return folder.with_name(f"{folder.name}.removed.json")


def _hidden(subject: str) -> str:
    return _HIDDEN + digest("removed", subject)[:16]


def _mark(row: Row) -> str:
    return digest("mark", *map(as_seen, (row.question, row.context, row.text or row.messages)))[:16]


def seen_by(files: ModelFiles) -> list[str]:
    """The subjects that a checkpoint or its ancestors were trained on, as far as Vestige trained them."""
    path = files.folder / MANIFEST
    manifest = read_versioned(path, MANIFEST_FORMAT) if path.exists() else {}
    return sorted({*manifest.get("trained_on", ()), *manifest.get("inherited", ())})
