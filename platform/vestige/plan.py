"""What a job will do: its data and its training steps. Making a plan loads no weights and starts no Ray."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from vestige import plugins
from vestige.data.hygiene import inspect
from vestige.data.rows import Dataset, Row
from vestige.data.source import SPARED
from vestige.digests import digest, digest_each
from vestige.episodes import Helper
from vestige.errors import InputError, require
from vestige.identity import identity
from vestige.job.fields import to_section
from vestige.job.schema import Data, Job
from vestige.lineage import Removed
from vestige.models.model import Model
from vestige.models.spec import ModelSpec
from vestige.training.method import Learn, Method
from vestige.training.settings import TrainSettings

TRAINER_VERSION = 1
"""Raised when the loop gives other weights for the same task."""


@dataclass(frozen=True, eq=False)
class Training:
    name: str
    start: "ModelSpec | Training"
    method: Method
    settings: TrainSettings
    forget: list[Row]
    """The rows that an epoch passes over; in fine-tuning, those to learn."""
    retain: list[Row]
    seed: int
    removes: Removed
    with_context: bool
    is_attack: bool = False
    """The audit teaches removed rows on purpose."""

    @property
    def root(self) -> ModelSpec:
        """The given model from which this one descends. They share a tokenizer, a shape and their settings."""
        return self.start.root if isinstance(self.start, Training) else self.start

    @property
    def learnt(self) -> list[Row]:
        if self.is_attack:
            return []
        return self.forget if isinstance(self.method, Learn) else self.retain

    def as_asked(self, rows: list[Row]) -> list[Row]:
        return [replace(row, question=row.prompt(True)) for row in rows] if self.with_context else rows

    def key(self, start: Model, removed: Removed) -> str:
        method = identity(type(self.method)), to_section(self.method)
        lineage = (removed | self.removes).as_json()
        return digest(TRAINER_VERSION, start.identity, method, self.settings.identity(), self._rows, self.seed, lineage)

    @cached_property
    def _rows(self) -> list[str]:
        retain = self.retain if self.method.uses_retain else []
        return [digest_each(map(_trained_cells, self.as_asked(rows))) for rows in (self.forget, retain)]


ModelSource = ModelSpec | Training


class Plan:
    def __init__(self, job: Job, loaded: dict[str, Dataset] | None = None) -> None:
        """The plans of a sweep share `loaded`, so that each data set is read once."""
        self.job = job
        self.loaded = {} if loaded is None else loaded
        self.data = self._load(job.data)
        self.benchmark_data = {label: self._load(use.data or job.data) for label, use in job.benchmarks.items()}
        for label, use in job.benchmarks.items():
            try:
                first = next(use.benchmark.items(self.benchmark_data[label]), None)
            except InputError as error:
                raise InputError(f"benchmarks.{label}: {error}") from error
            require(first is not None, f"benchmarks.{label} finds nothing to ask in its data.")
        self.trainings: list[Training] = []
        self.models = self._plan_models()
        self.audit_probes: dict[str, Any] = {}
        self.relearnt: dict[str, Training] = {}
        """Both by model. The probes are benchmarks."""
        if job.audit:
            self._plan_audit()

    @property
    def helpers(self) -> list[Helper]:
        benchmarks = [*(use.benchmark for use in self.job.benchmarks.values()), *self.audit_probes.values()]
        return list(dict.fromkeys(helper for benchmark in benchmarks for helper in benchmark._helpers()))

    @property
    def given_models(self) -> list[ModelSpec]:
        return list(dict.fromkeys(each if isinstance(each, ModelSpec) else each.root for each in self.models.values()))

    @property
    def warnings(self) -> list[str]:
        own = (text for data in (self.data, *self.benchmark_data.values()) for text in data.warnings)
        return list(dict.fromkeys([*own, *self.data.derived(_inspected)]))

    def _load(self, data: Data) -> Dataset:
        key = digest(data.section(), self.job.seed)
        if key not in self.loaded:
            self.loaded[key] = data.source.load(self.job.seed)
        return self.loaded[key]

    def _plan_audit(self) -> None:
        job, channels = self.job, plugins.audit_probes()
        assert job.audit
        floor = next((name for name in ("oracle", "base") if name in self.models), None)
        names = [name for name in ("original", "unlearned", floor) if name and name in self.models]
        has_api = any(isinstance(model := self.models[name], ModelSpec) and model.is_api for name in names)
        try:
            self.audit_probes = channels.probes_for(job, self.data, names, has_api)
        except InputError as error:
            raise InputError(f"audit: {error}") from error
        settings = job.audit.relearn or TrainSettings(epochs=3, batch_size=8, lr=(job.finetune or TrainSettings()).lr)
        # The original is the ceiling as it stands.
        for name in names[1:] if "relearning" in self.audit_probes["original"].channels else ():
            rows = _in_order(channels.rows_to_relearn(self.data))
            self.relearnt[name] = Training(
                f"relearn/{name}", self.models[name], Learn(), settings, rows, [], job.seed, Removed(), False, True
            )
        self.trainings += self.relearnt.values()

    def _plan_models(self) -> dict[str, ModelSource]:
        job = self.job
        if job.unlearn or job.oracle is True:
            require("forget" in self.data.splits, "The forget set is empty. Say what to forget in data.forget.")
        models: dict[str, ModelSource | bool | None] = {"base": job.model if job.base is True else job.base}
        models["original"] = original = job.model and self._teach(job.model, "forget", "retain", SPARED)
        models["unlearned"] = self._unlearn(original) if job.unlearn and original else job.unlearned
        models["oracle"] = self._teach(job.model, "retain", SPARED) if job.oracle is True and job.model else job.oracle
        return {name: source for name, source in (models | job.models).items() if isinstance(source, ModelSource)}

    def _teach(self, model: ModelSource, *splits: str) -> ModelSource:
        job, rows = self.job, self.data.rows(*splits)
        is_oracle = "forget" not in splits
        for step, settings in (("pretrain", job.pretrain), ("finetune", job.finetune)):
            if settings is None:
                continue
            require(
                bool(rows), f"{'The oracle' if is_oracle else step} has no rows to train on: the retain set is empty."
            )
            taught = _documents(rows) if step == "pretrain" else rows
            require(bool(taught), "pretrain trains on the rows' contexts, and the data has no context column.")
            is_last = step == "finetune" or job.finetune is None
            name = step if not is_oracle else "oracle" if is_last else "oracle/pretrain"
            removes = Removed.from_splits(self.data, "forgotten")
            model = Training(
                name, model, Learn(), settings, _in_order(taught), [], job.seed, removes, self.data.context_in_prompt
            )
            self.trainings.append(model)
        return model

    def _unlearn(self, original: ModelSource) -> Training:
        unlearn = self.job.unlearn
        assert unlearn
        forget, retain = _in_order(self.data.rows("forget")), _in_order(self.data.rows("retain"))
        require(
            bool(retain) or not unlearn.method.uses_retain,
            f"The retain set is empty, and {unlearn.method_name} trains on it. Set unlearn.retain_loss=none.",
        )
        removes = Removed.from_splits(self.data, "forget", "forgotten")
        start = unlearn.start or original
        training = Training(
            "unlearn",
            start,
            unlearn.method,
            unlearn.settings,
            forget,
            retain,
            self.job.seed,
            removes,
            self.data.context_in_prompt,
        )
        self.trainings.append(training)
        return training


def plans_of(job: Job) -> list[Plan]:
    """The job's plan, or one for each trial of its sweep."""
    loaded: dict[str, Dataset] = {}
    return [Plan(trial.job, loaded) for trial in job.sweep.trials] if job.sweep else [Plan(job)]


def distinct_unlearnings(plans: Sequence[Plan]) -> list[Training]:
    """One for each way of training, to try before a sweep starts."""
    found: dict[str, Training] = {}
    for plan in plans:
        if isinstance(training := plan.models.get("unlearned"), Training):
            settings = to_section(training.settings) | dict.fromkeys(["lr", "epochs", "max_steps"])
            way = type(training.method).__name__, to_section(training.method), settings, to_section(training.root)
            found.setdefault(digest(way), training)
    return list(found.values())


def _inspected(data: Dataset) -> list[str]:
    return list(inspect(data))


def _trained_cells(row: Row) -> tuple[Any, ...]:
    return row.question, row.answer, row.text, row.alternative, row.group, row.subject


def _in_order(rows: Sequence[Row]) -> list[Row]:
    """By content, so that one fine-tuning serves every split of the same rows, in any file order."""
    return sorted(rows, key=_trained_cells)


def _documents(rows: Sequence[Row]) -> list[Row]:
    texts = {(row.subject, row.context or row.text): row for row in rows if row.context or row.text}
    return [Row(id=row.id, subject=row.subject, group=row.group, text=text) for (_, text), row in texts.items()]
