"""Turns a plan's training steps into checkpoints in the store, training only those that are not there."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from vestige.core.console import progress, say, warn
from vestige.core.digests import digest
from vestige.core.files import read_versioned, write_json
from vestige.core.provenance import versions
from vestige.core.sections import to_section
from vestige.models.files import MANIFEST
from vestige.models.inspection import Inspection, recall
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


class Checkpoints:
    def __init__(
        self, trainings: Sequence[Training], given: Sequence[ModelSpec], context: RunContext, on_point: OnPoint
    ) -> None:
        self._trainings, self._given, self._context, self._on_point = trainings, given, context, on_point
        self._made: dict[Training, ModelSpec] = {}
        self.snapshots: dict[int, ModelSpec] = {}
        """Of the training that takes them, by step. The last is its result."""

    def make_all(self) -> None:
        """In a row, so that the same workers train them all."""
        for training in self._trainings:
            self.get(training)
        self._context.executor.release()

    def get(self, source: ModelSource) -> ModelSpec:
        if isinstance(source, ModelSpec):
            return source
        if source not in self._made:
            folder = self._make(
                source, *(self._context.model(self.get(each)) for each in (source.start, *source.others))
            )
            self._made[source] = _spec_of(source, folder)
        return self._made[source]

    @cached_property
    def _prepared(self) -> "dict[Training, Prepared]":
        """All steps are tried before the first one trains."""
        from vestige.training.preflight import prepare

        context, renderers = self._context, {}
        for spec in (spec for spec in self._given if not spec.is_api):
            renderers[spec] = Renderer.of(context.model(spec))
        return {
            step: prepare(step, context.model(step.root), context.resources.strategy, renderer=renderers[step.root])
            for step in self._trainings
        }

    def _make(self, training: Training, start: Model, *others: Model) -> StorePath:
        started, context = time.monotonic(), self._context
        folder, work_seconds = _folder_of(training, context, start, *others), 0.0
        every = training.snapshot_every
        # Progress that was saved without snapshots must not be resumed with them.
        scratch = context.store.scratch / (digest(folder.name, every) if every else folder.name)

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

        # Workers that are kept while this job waits could be those that the other job needs.
        cached = not context.store.make_once(
            folder / MANIFEST, training.name, build, partial(is_whole, folder, context), context.executor.release
        )
        if not all(is_whole(each, context) for each in self._snapshots(training, folder).values()):
            # It was trained without them, or they were pruned. Its stored weights stay as they are.
            with locked(context.store.scratch / f"{scratch.name}.lock"):
                _, work_seconds = self._train(training, start, others, folder, scratch, context.scratch / "again")
            cached = False
        if every:
            places = self._snapshots(training, folder) | {_steps_of(folder): folder}
            self.snapshots = {step: _spec_of(training, place) for step, place in places.items()}
        if cached:
            say(f"{training.name}: already in the store")
            for point in read_versioned(folder / MANIFEST, MANIFEST_FORMAT)["curve"]:
                self._on_point(training.name, point)
        else:
            scratch.remove()
        rows = len(training.forget)
        context.steps.append(
            StepReport(training.name, cached, time.monotonic() - started, work_seconds, rows, rows * cached)
        )
        return folder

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
    ) -> tuple[dict[str, Any], float]:
        """Returns the checkpoint's manifest, and the seconds of work."""
        task, store = self._prepared[training].starting_from(start, *others), self._context.store
        planned = self._snapshots(training, folder, task.schedule.steps)
        task = replace(task, snapshots={n: each for n, each in planned.items() if not is_whole(each, self._context)})
        for snapshot in task.snapshots.values():
            store.mark(snapshot)
        share = self._context.train_share(task.settings.batch_size)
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
            "files": digest_files(output.fetch(), store.digests),
        }
        for step, snapshot in task.snapshots.items():
            if step < len(trained.curve):
                own = {"step": f"{training.name}/step-{step}", "curve": trained.curve[:step]}
                write_json(
                    snapshot / MANIFEST, manifest | own | {"files": digest_files(snapshot.fetch(), store.digests)}
                )
            else:
                snapshot.remove()
                store.mark_of(snapshot).remove()
        return manifest, trained.work_seconds


def expect_trainings(trainings: Sequence[Training], context: RunContext) -> None:
    """Has the workers start now if the store lacks a step, so that they load their libraries while the driver does."""
    stored: dict[ModelSource, ModelSpec] = {}
    for training in trainings:
        specs = (each if isinstance(each, ModelSpec) else stored[each] for each in (training.start, *training.others))
        # Inspecting a model is what takes the time, so a guess stands in for it.
        models = [
            replace(model, frame=(recall(model, context.store.digests) or Inspection()).frame)
            for model in map(context.located, specs)
        ]
        folder = _folder_of(training, context, *models)
        if not is_whole(folder, context):
            context.executor.expect_training(context.train_share(training.settings.batch_size))
            return
        stored[training] = _spec_of(training, folder)


def _folder_of(training: Training, context: RunContext, start: Model, *others: Model) -> StorePath:
    # The record of who is removed lies beside the weights, outside their digest.
    return context.store.models / training.key(start, Removed.from_model(start.files), others)


def is_whole(folder: StorePath, context: RunContext) -> bool:
    manifest = read_manifest(folder)
    return manifest is not None and not find_damage(folder.fetch(), manifest, context.store.digests)


def _steps_of(folder: StorePath) -> int:
    return len(read_versioned(folder / MANIFEST, MANIFEST_FORMAT)["curve"])


def _spec_of(training: Training, folder: StorePath) -> ModelSpec:
    return replace(training.root, path=str(folder), revision=None)
