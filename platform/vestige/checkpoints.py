"""Turns a plan's training steps into checkpoints in the store, training only those that are not there."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vestige.console import progress, say
from vestige.files import read_versioned, write_json
from vestige.job.fields import to_section
from vestige.lineage import MANIFEST_FORMAT, Removed, seen_by
from vestige.locks import locked
from vestige.models.files import MANIFEST
from vestige.models.model import Model
from vestige.models.spec import ModelSpec
from vestige.places import Place
from vestige.plan import ModelSource, Plan, Training
from vestige.provenance import versions
from vestige.workshop import StepReport, Workshop

if TYPE_CHECKING:
    from vestige.preflight import Prepared

OnPoint = Callable[[str, dict[str, float]], None]


class Checkpoints:
    def __init__(self, plan: Plan, workshop: Workshop, on_point: OnPoint) -> None:
        self._plan, self._workshop, self._on_point = plan, workshop, on_point
        self._made: dict[Training, ModelSpec] = {}

    def get(self, source: ModelSource) -> ModelSpec:
        if isinstance(source, ModelSpec):
            return source
        if source not in self._made:
            folder = self._make(source, self._workshop.model(self.get(source.start)))
            self._made[source] = replace(source.root, path=str(folder), revision=None)
        return self._made[source]

    @cached_property
    def _prepared(self) -> "dict[Training, Prepared]":
        """All steps are tried before the first one trains."""
        from vestige.models.renderer import Renderer
        from vestige.preflight import empty_model, prepare

        for source in self._plan.models.values():
            if isinstance(source, ModelSpec) and not source.is_api:
                Renderer.of(self._workshop.model(source))
                empty_model(self._workshop.model(source))
        strategy = self._plan.job.resources.strategy
        return {step: prepare(step, self._workshop.model(step.root), strategy) for step in self._plan.trainings}

    def _make(self, training: Training, start: Model) -> Place:
        started, store = time.monotonic(), self._workshop.store
        removed = Removed.from_model(start.files)
        # The record of who is removed lies beside the weights, outside their digest.
        key = training.key(start, removed)
        folder, scratch = store.models / key, store.scratch / key
        work_seconds = None
        if not (folder / MANIFEST).exists():
            prepared = self._prepared[training]
            with locked(store.scratch / f"{key}.lock", training.name):
                if not (folder / MANIFEST).exists():
                    work_seconds = self._train(training, prepared, start, removed, folder, scratch)
        if work_seconds is None:
            say(f"{training.name}: already in the store")
            for point in read_versioned(folder / MANIFEST, MANIFEST_FORMAT)["curve"]:
                self._on_point(training.name, point)
        rows, cached = len(training.forget), work_seconds is None
        report = StepReport(training.name, cached, time.monotonic() - started, work_seconds or 0.0, rows, rows * cached)
        self._workshop.steps.append(report)
        return folder

    def _train(
        self, training: Training, prepared: "Prepared", start: Model, removed: Removed, folder: Place, scratch: Place
    ) -> float:
        task = prepared.starting_from(start)
        share = self._workshop.train_share(task.settings.batch_size)
        from vestige.stages.train import train_on_ray

        with progress(training.name, task.schedule.steps, "steps") as show:

            def on_step(point: dict[str, float]) -> None:
                show(int(point["step"]))
                self._on_point(training.name, point)

            trained = train_on_ray(self._workshop.cluster, task, share, folder, scratch, on_step)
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
            "removed": (removed | training.removes).as_json(),
            "layout": f"{share.workers} × {trained.layout}",
            "resumed_from": trained.resumed_from,
            "versions": versions(),
            "curve": trained.curve,
        }
        # Written last: a folder without it is unfinished.
        write_json(folder / MANIFEST, manifest)
        scratch.remove()
        return trained.work_seconds
