"""Turns a plan's training steps into checkpoints in the store, training only those that are not there."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from vestige.core.console import progress, say, warn
from vestige.core.digests import digest
from vestige.core.files import read_versioned, write_json
from vestige.core.provenance import versions
from vestige.core.sections import to_section
from vestige.models.files import MANIFEST
from vestige.models.model import Model
from vestige.models.renderer import Renderer
from vestige.models.spec import ModelSpec
from vestige.runtime.context import RunContext, StepReport
from vestige.store.locks import locked
from vestige.store.paths import StorePath
from vestige.training.lineage import MANIFEST_FORMAT, Removed, seen_by
from vestige.training.manifest import digest_files, find_damage, read_manifest
from vestige.training.method import Method
from vestige.training.planned import ModelSource, Training

if TYPE_CHECKING:
    from vestige.training.preflight import Prepared

OnPoint = Callable[[str, dict[str, float]], None]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """One that a run trained, or found in the store."""

    step: str
    path: str
    digest: str
    parent_path: str
    parent_digest: str
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class SavedProgress:
    """Of a paused training. With the optimiser's state, it is three times the model's size."""

    folder: StorePath
    lock: StorePath

    def remove(self) -> None:
        with locked(self.lock):
            self.folder.remove()


@dataclass(frozen=True)
class TrainedModels:
    specs: Mapping[Training, ModelSpec]
    snapshots: Mapping[int, ModelSpec]
    """Of the training that takes them, by step. The last is its result."""
    checkpoints: Sequence[Checkpoint]

    def get(self, source: ModelSource) -> ModelSpec:
        return source if isinstance(source, ModelSpec) else self.specs[source]


class Checkpoints:
    def __init__(
        self, trainings: Sequence[Training], given: Sequence[ModelSpec], context: RunContext, on_point: OnPoint
    ) -> None:
        self._trainings, self._given, self._context, self._on_point = trainings, given, context, on_point
        self._made: dict[Training, ModelSpec] = {}
        self._snapshot_specs: dict[int, ModelSpec] = {}
        self.records: list[Checkpoint] = []

    def make_all(self) -> TrainedModels:
        for training in self._trainings:
            self.get(training)
        return TrainedModels(self._made, self._snapshot_specs, self.records)

    def get(self, source: ModelSource) -> ModelSpec:
        if isinstance(source, ModelSpec):
            return source
        if source not in self._made:
            self._made[source] = self._make(source, *self._inputs(source))
        return self._made[source]

    def try_all_before(self, source: ModelSource) -> None:
        """For a model that another plan trains first, which does not know what this one goes on to need."""
        if not self._if_stored(source):
            self._prepared  # noqa: B018

    def snapshots_in_turn(self, training: Training) -> Iterator[tuple[int, ModelSpec]]:
        """Trains only as far as the snapshot that is asked for. `get` carries on from the last."""
        context, (start, *others) = self._context, self._inputs(training)
        folder, scratch = self._places(training, start, others)
        steps = _steps_of(folder) if is_whole(folder, context) else self._prepared[training].task.schedule.steps
        for step, snapshot in self._snapshots(training, folder, steps).items():
            context.claim(snapshot)
            with locked(context.store.scratch / f"{folder.name}.lock"):
                if not is_whole(snapshot, context):
                    started, name = time.monotonic(), f"{training.name}/step-{step}"
                    trained = self._train(training, start, others, folder, scratch, folder, pause_after=step)[1]
                    context.steps.append(StepReport(name, False, time.monotonic() - started, trained, 0, 0))
            if not is_whole(snapshot, context):
                # The method ended the training before this step.
                return
            yield step, self._record(training, snapshot, start, step)

    def progress_of(self, training: Training) -> SavedProgress:
        start, *others = self._inputs(training)
        folder, scratch = self._places(training, start, others)
        return SavedProgress(scratch, self._context.store.scratch / f"{folder.name}.lock")

    def _inputs(self, training: Training) -> list[Model]:
        return [self._context.model(self.get(each)) for each in (training.start, *training.others)]

    def _places(self, training: Training, start: Model, others: Sequence[Model]) -> tuple[StorePath, StorePath]:
        """Of its checkpoint, and of its progress."""
        store, every = self._context.store, training.snapshot_every
        # The record of who is removed lies beside the weights, outside their digest.
        folder = store.models / training.key(start, Removed.from_model(start.files), others)
        # Progress that was saved without snapshots must not be resumed with them.
        return folder, store.scratch / (digest(folder.name, every) if every else folder.name)

    def _record(self, training: Training, folder: StorePath, start: Model, step: int | None = None) -> ModelSpec:
        spec = replace(training.root, path=str(folder), revision=None)
        own, name = self._context.located(spec), f"{training.name}/step-{step}" if step else training.name
        settings = {"method": type(training.method).__name__.lower(), **to_section(training.method)}
        settings |= to_section(training.settings) | {"seed": training.seed}
        self.records.append(Checkpoint(name, own.files.path, own.digest, start.files.path, start.digest, settings))
        return spec

    @cached_property
    def _prepared(self) -> "dict[Training, Prepared]":
        """All steps are tried before the first one trains."""
        from vestige.runtime.admission import require_disk, require_memory
        from vestige.training.preflight import prepare

        context, renderers = self._context, {}
        for spec in (spec for spec in self._given if not spec.is_api):
            renderers[spec] = Renderer.of(context.model(spec))
        prepared = {
            step: prepare(step, context.model(step.root), context.resources.strategy, renderer=renderers[step.root])
            for step in self._trainings
        }
        missing = {step: each for step, each in prepared.items() if not self._if_stored(step)}
        for step, each in missing.items():
            require_memory(step, each, context)
        require_disk(missing, context)
        return prepared

    def _if_stored(self, source: ModelSource) -> ModelSpec | None:
        if isinstance(source, ModelSpec):
            return source
        inputs = [spec for each in (source.start, *source.others) if (spec := self._if_stored(each))]
        if len(inputs) <= len(source.others):
            return None
        start, *others = map(self._context.model, inputs)
        folder = self._places(source, start, others)[0]
        return replace(source.root, path=str(folder), revision=None) if is_whole(folder, self._context) else None

    def _make(self, training: Training, start: Model, *others: Model) -> ModelSpec:
        started, context, work_seconds = time.monotonic(), self._context, 0.0
        folder, scratch = self._places(training, start, others)
        _log.debug("%s is stored as %s", training.name, folder)
        context.claim(folder)
        if not is_whole(folder, context):
            # So that bad input is refused before anything is written.
            self._prepared  # noqa: B018
            if (folder / MANIFEST).exists():
                warn(f"The stored checkpoint {folder} is damaged, and is trained again.")

        def build() -> dict[str, Any]:
            nonlocal work_seconds
            manifest, work_seconds = self._train(training, start, others, folder, scratch, folder)
            return manifest

        cached = not context.store.make_once(
            folder / MANIFEST, training.name, build, partial(is_whole, folder, context)
        )
        if not all(is_whole(each, context) for each in self._snapshots(training, folder).values()):
            # It was trained without them, or they were pruned. Its stored weights stay as they are.
            with locked(context.store.scratch / f"{scratch.name}.lock"):
                _, work_seconds = self._train(training, start, others, folder, scratch, context.scratch / "again")
            cached = False
        for step, snapshot in self._snapshots(training, folder).items():
            self._snapshot_specs[step] = self._record(training, snapshot, start, step)
        spec = self._record(training, folder, start)
        if training.snapshot_every:
            self._snapshot_specs[_steps_of(folder)] = spec
        if cached:
            say(f"{training.name}: already in the store")
            for point in read_versioned(folder / MANIFEST, MANIFEST_FORMAT)["curve"]:
                self._on_point(training.name, point)
        else:
            scratch.remove()
        rows = len(training.forget)
        context.steps.append(
            StepReport(training.name, cached, time.monotonic() - started, work_seconds, rows, rows if cached else 0)
        )
        return spec

    def _snapshots(self, training: Training, folder: StorePath, steps: int | None = None) -> dict[int, StorePath]:
        if not (every := training.snapshot_every):
            return {}
        due = range(every, steps or _steps_of(folder), every)
        return {step: folder.parent / digest(folder.name, "snapshot", step) for step in due}

    def _train(
        self,
        training: Training,
        start: Model,
        others: Sequence[Model],
        folder: StorePath,
        scratch: StorePath,
        output: StorePath,
        pause_after: int | None = None,
    ) -> tuple[dict[str, Any], float]:
        """Returns the checkpoint's manifest, and the seconds of work."""
        from vestige.training.resuming import steps_saved

        task, store = self._prepared[training].starting_from(start, *others), self._context.store
        planned = self._snapshots(training, folder, pause_after + 1 if pause_after else task.schedule.steps)
        missing = {step: each for step, each in planned.items() if not is_whole(each, self._context)}
        task = replace(task, snapshots=missing, pause_after=pause_after)
        if any(step <= steps_saved(scratch) and not snapshot.entries() for step, snapshot in missing.items()):
            # The saved progress is past a snapshot that has been removed since.
            scratch.remove()
        for snapshot in task.snapshots.values():
            store.mark(snapshot)
        share = self._context.train_share(training)
        steers = type(task.method).steer is not Method.steer
        with progress(training.name, task.schedule.steps, "steps", may_end_early=steers) as show:

            def on_step(point: dict[str, float]) -> None:
                show(int(point["step"]))
                self._on_point(training.name, point)

            trained = self._context.executor.train(task, share, output, scratch, on_step)
        if trained.resumed_from:
            say(f"{training.name}: resumed from step {trained.resumed_from}")
        manifest: dict[str, Any] = {
            "format": MANIFEST_FORMAT,
            "step": training.name,
            "start": {"digest": start.digest, "path": start.files.hub_id or start.files.path},
            "method": {"class": type(training.method).__name__, **to_section(training.method)},
            "settings": to_section(training.settings),
            "seed": training.seed,
            "trained_on": sorted({row.subject for row in training.forget + training.retain}),
            "inherited": seen_by(start.files),
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "removed": (Removed.from_model(start.files) | training.removes).as_record(),
            "layout": f"{share.workers} × {trained.layout}",
            "resumed_from": trained.resumed_from,
            "versions": versions(),
            "curve": trained.curve,
            "files": None if pause_after else digest_files(output.fetch(), store.digests),
        }
        for step, snapshot in task.snapshots.items():
            if step < len(trained.curve) or step == len(trained.curve) == pause_after:
                own = {"step": f"{training.name}/step-{step}", "curve": trained.curve[:step]}
                write_json(
                    snapshot / MANIFEST, manifest | own | {"files": digest_files(snapshot.fetch(), store.digests)}
                )
            else:
                snapshot.remove()
                store.mark_of(snapshot).remove()
        return manifest, trained.work_seconds


def is_whole(folder: StorePath, context: RunContext) -> bool:
    manifest = read_manifest(folder)
    return manifest is not None and not find_damage(folder.fetch(), manifest, context.store.digests)


def _steps_of(folder: StorePath) -> int:
    return len(read_versioned(folder / MANIFEST, MANIFEST_FORMAT)["curve"])
