"""What a benchmark or a channel may use while it prepares for a run."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from vestige.core.console import say
from vestige.core.files import read_finished
from vestige.core.identity import with_source
from vestige.data.built import FORMAT, RECORD
from vestige.data.rows import Dataset
from vestige.inference.episodes import Helper
from vestige.inference.helpers.embedding import Embedder
from vestige.models.spec import ModelSpec
from vestige.runtime.context import RunContext, StepReport
from vestige.store.paths import StorePath


@dataclass(frozen=True)
class Folder:
    """A finished folder in the store. It can be handed to an episode, among a probe's `unkeyed` arguments."""

    location: str

    @property
    def path(self) -> Path:
        """Where this machine has it. From S3, it is fetched first."""
        return StorePath.of(self.location).fetch_once()


class Setup:
    def __init__(self, context: RunContext, data: Dataset, owner: type) -> None:
        self.data = data
        self.notes: dict[str, Any] = {}
        """What was decided at run time. JSON values put here go into the benchmark's provenance."""
        self._context, self._owner = context, owner

    def embedder(self, spec: ModelSpec) -> Embedder:
        return cast(Embedder, self._context.helper(Helper("embedding", spec)))

    def folder(
        self,
        name: str,
        key: str,
        build: Callable[[Path], None],
        *,
        subjects: Collection[str],
        rows: int = 0,
        record: Mapping[str, Any] | None = None,
    ) -> Folder:
        """The stored folder of this `key`, a digest of all that it depends on. If there is none, `build` fills one.

        `subjects` are those whose data it holds, so that a purge finds it. `record` goes into its manifest. In the
        summary it is the step `environment/NAME`, of so many `rows`.
        """
        store, steps, step = self._context.store, self._context.steps, f"environment/{name}"
        place, started = store.environments / with_source(key, self._owner), time.monotonic()

        def make() -> dict[str, Any]:
            say(f"{step}: building")
            place.path.mkdir(parents=True)
            build(place.path)
            # It may have begun as a copy of a finished folder.
            (place.path / RECORD).unlink(missing_ok=True)
            place.push()
            return {"kind": name, **(record or {}), "format": FORMAT, "files": [], "subjects": sorted(subjects)}

        is_stored = not store.make_once(place / RECORD, step, make, lambda: bool(read_environment(place)))
        if all(earlier.name != step for earlier in steps):
            seconds = time.monotonic() - started
            steps.append(StepReport(step, is_stored, seconds, seconds, rows, rows if is_stored else 0))
        return Folder(str(place))


def read_environment(folder: StorePath) -> dict[str, Any] | None:
    """Its manifest, or None if it is unfinished."""
    return read_finished(folder / RECORD, FORMAT, ["kind", "subjects"])
