"""Every audit that a removal has had. Enough tries pass any test, so the evidence says how many there were."""

from collections.abc import Iterable
from dataclasses import dataclass

from vestige.core.digests import digest
from vestige.core.files import read_finished, write_json
from vestige.store.layout import Store

FORMAT = 1


@dataclass(frozen=True)
class AuditCount:
    audits: int
    models: int
    not_forgotten: int


class AuditLog:
    def __init__(self, store: Store, fingerprints: Iterable[str]) -> None:
        """A removal is known by the fingerprints of its rows."""
        self._folder = store.ledger / "audits" / digest(sorted(fingerprints))

    def note(self, model: str, audit: str, verdict: str) -> None:
        """`model` and `audit` are digests. The same audit of the same model counts once."""
        write_json(
            self._folder / f"{digest(model, audit)}.json", {"format": FORMAT, "model": model, "verdict": verdict}
        )

    def count(self) -> AuditCount:
        files = (entry.place for entry in self._folder.entries() if entry.place.name.endswith(".json"))
        notes = [note for file in files if (note := read_finished(file, FORMAT, ["model", "verdict"]))]
        failed = [note for note in notes if note["verdict"] != "forgotten"]
        return AuditCount(len(notes), len({note["model"] for note in notes}), len(failed))
