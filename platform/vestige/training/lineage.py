"""Who has been removed from a checkpoint, so that no later job trains on them again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vestige.core.errors import require, some
from vestige.core.files import read_versioned
from vestige.data.rows import Dataset, Row
from vestige.models.files import MANIFEST, ModelFiles
from vestige.training.manifest import MANIFEST_FORMAT


@dataclass(frozen=True)
class Removed:
    subjects: frozenset[str] = frozenset()
    rows: frozenset[str] = frozenset()
    """Fingerprints, which recognise a removed row under another id or subject."""

    @classmethod
    def from_model(cls, files: ModelFiles) -> "Removed":
        inherited = cls.from_model(files.base) if files.base else cls()
        if not (files.folder / MANIFEST).exists():
            return inherited
        removed = read_versioned(files.folder / MANIFEST, MANIFEST_FORMAT, ["removed"])["removed"]
        return inherited | cls(frozenset(removed["subjects"]), frozenset(removed["rows"]))

    @classmethod
    def from_splits(cls, data: Dataset, *splits: str) -> "Removed":
        """What those splits hold and the retain set does not."""
        rows = {row.fingerprint for row in data.rows(*splits)}
        if rows:
            rows -= {row.fingerprint for row in data.rows("retain")}
        return cls(frozenset(data.subjects(*splits) - data.subjects("retain")), frozenset(rows))

    def __or__(self, other: "Removed") -> "Removed":
        return Removed(self.subjects | other.subjects, self.rows | other.rows)

    def as_json(self) -> dict[str, Any]:
        return {"subjects": sorted(self.subjects), "rows": sorted(self.rows)}

    def refuse_training_on(self, rows: Sequence[Row], step: str, model: str) -> None:
        again = {
            row.subject for row in rows if row.subject in self.subjects or (self.rows and row.fingerprint in self.rows)
        }
        require(
            not again,
            f"{step} would train on {some(sorted(again))}, whose data was removed from {model}. "
            "List them in data.forgotten, or take their rows out of the data.",
        )


def seen_by(files: ModelFiles) -> list[str]:
    """The subjects that a checkpoint or its ancestors were trained on, as far as Vestige trained them."""
    path = files.folder / MANIFEST
    manifest = read_versioned(path, MANIFEST_FORMAT) if path.exists() else {}
    return sorted({*manifest.get("trained_on", ()), *manifest.get("inherited", ())})
