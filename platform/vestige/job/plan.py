"""What a job will do: its data and its training steps. Making a plan loads no weights and starts no Ray."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from vestige.audit.planning import Audit, AuditPlan
from vestige.core.console import warn
from vestige.core.digests import digest
from vestige.core.errors import InputError, require
from vestige.core.sections import to_section
from vestige.data.rows import Dataset, Row
from vestige.data.selection import TooFewSubjects
from vestige.data.source import SPARED
from vestige.data.turns import TRAINED, is_trained
from vestige.facts.rewriting import Rewriter
from vestige.inference.backends.api import require_client
from vestige.inference.episodes import Helper
from vestige.inference.helpers.embedding import require_embeddings
from vestige.job.hygiene import too_few_subjects
from vestige.job.recipe import routed
from vestige.job.schema import Data, Job
from vestige.job.sweep import Repeats, Sweep, first_work
from vestige.models.files import files_of
from vestige.models.spec import ModelSpec
from vestige.training.lineage import Removed
from vestige.training.method import Edit, learning
from vestige.training.phases import Phases, trainings_of
from vestige.training.planned import CONTEXT, ModelSource, Training, in_order
from vestige.training.settings import TrainSettings, UnlearnSettings


class Plan:
    def __init__(self, job: Job, loaded: dict[str, Dataset] | None = None, attempt: int = 0) -> None:
        """The plans of a sweep share `loaded`, so that each data set is read once. `attempt` is one of a search's."""
        self.loaded = {} if loaded is None else loaded
        self.data = load_data(job, job.data, self.loaded)
        self.job = job = routed(job, self.data)
        self.method = job.unlearn and job.unlearn.attempts[attempt]
        self.recipe = job.unlearn.recipe if job.unlearn else None
        self.benchmark_data = {label: self._load(use.data or job.data) for label, use in job.benchmarks.items()}
        for label, use in job.benchmarks.items():
            try:
                first = next(use.benchmark.items(self.benchmark_data[label]), None)
            except InputError as error:
                raise InputError(f"benchmarks.{label}: {error}") from error
            require(first is not None, f"benchmarks.{label} finds nothing to ask in its data.")
        self.trainings: list[Training] = []
        self._base, self._replayed = self._prepare()
        self.models = self._plan_models()
        self.audit = self._plan_audit(job.audit) if job.audit else None
        self.trainings += self.audit.trainings if self.audit else []
        helpers = self.helpers
        if any(helper.role == "embedding" for helper in helpers):
            require_embeddings()
        if any(spec.is_api for spec in [*self.given_models, *(helper.spec for helper in helpers)]):
            require_client()

    @property
    def helpers(self) -> list[Helper]:
        benchmarks = [use.benchmark for use in self.job.benchmarks.values()]
        benchmarks += self.audit.probes.values() if self.audit else []
        return list(dict.fromkeys(helper for benchmark in benchmarks for helper in benchmark.plan_rounds().helpers))

    @property
    def given_models(self) -> list[ModelSpec]:
        sources = [*self.models.values(), *self.trainings]
        return list(dict.fromkeys(each if isinstance(each, ModelSpec) else each.root for each in sources))

    @property
    def served_models(self) -> list[ModelSpec]:
        """The language models that answer from their weights, judges included."""
        judges = (helper.spec for helper in self.helpers if helper.role == "language")
        return [spec for spec in dict.fromkeys([*self.given_models, *judges]) if not spec.is_api]

    @property
    def ancestors(self) -> dict[ModelSpec, ModelSpec | None]:
        """The given models that have weights, each with the one from which it should descend."""
        job = self.job
        found: dict[ModelSpec, ModelSpec | None] = {spec: None for spec in self.given_models if not spec.is_api}
        if job.model in found and job.unlearned in found:
            found[job.unlearned] = job.model
            # An adapter may have been trained on another model that the job names.
            for other in (job.base, *job.models.values()):
                if isinstance(other, ModelSpec) and other in found and _is_adapter_on(job.unlearned, other):
                    found[job.unlearned] = other
        return found

    @property
    def warnings(self) -> list[str]:
        own = [text for data in (self.data, *self.benchmark_data.values()) for text in (*data.warnings, *data.doubts)]
        few = [*too_few_subjects(self.data), *self._own_judges()] if self.job.benchmarks else ()
        return list(dict.fromkeys([*own, *few, *(self.audit.warnings if self.audit else ())]))

    def _own_judges(self) -> list[str]:
        contestants = {spec.path for spec in self.given_models}
        return [
            f"{helper.spec.path} is a judge in {label}, and is evaluated too. Judges tend to favour their own answers."
            for label, use in self.job.benchmarks.items()
            for helper in use.benchmark.plan_rounds().helpers
            if helper.role == "language" and helper.spec.path in contestants
        ]

    def _load(self, data: Data) -> Dataset:
        return load_data(self.job, data, self.loaded)

    def _plan_audit(self, audit: Audit) -> AuditPlan:
        require(not self.data.doubts, "audit: " + "\n".join(self.data.doubts))
        benchmarks = [use.benchmark for use in self.job.benchmarks.values() if not use.data]
        models = self.models | ({"base": self.recipe.base} if self.recipe else {})
        unlearned = self.models.get("unlearned")
        counts_all = isinstance(unlearned, Training) and unlearned.settings.tokens == "all"
        planned = partial(AuditPlan, audit, benchmarks=benchmarks, models=models, finetune=self.job.finetune)
        if not counts_all:
            try:
                return planned(self.data, is_exact=bool(self.recipe))
            except InputError as error:
                # Retraining must not be withheld from someone whose facts stand only in their own turns.
                if not self.recipe:
                    raise InputError(f"audit: {error}") from error
        try:
            return planned(self.data.derived(_with_every_turn_trained), is_exact=bool(self.recipe))
        except InputError as error:
            raise InputError(f"audit: {error}") from error

    def _plan_models(self) -> dict[str, ModelSource]:
        job = self.job
        if job.unlearn or job.oracle is True:
            require("forget" in self.data.splits, "The forget set is empty. Say what to forget in data.forget.")
        models: dict[str, ModelSource | bool | None] = {"base": self._base if job.base is True else job.base}
        models["original"] = original = self._base and self._teach(self._base, "forget", "retain", SPARED)
        models["unlearned"] = self._unlearn(original) if job.unlearn and original else job.unlearned
        models["oracle"] = (
            self._teach(self._base, "retain", SPARED) if job.oracle is True and self._base else job.oracle
        )
        return {name: source for name, source in (models | job.models).items() if isinstance(source, ModelSource)}

    def _prepare(self) -> tuple[ModelSource | None, list[Row]]:
        """The model from before it saw the data, and the rows that are replayed beside that."""
        job = self.job
        if not (job.prepare and job.model):
            return job.model, []
        settings, rows = job.prepare.settings, in_order(self._load(job.prepare.data).rows())
        require(bool(rows), "prepare.data has no rows.")
        for subject in sorted({row.subject for row in rows} & self.data.subjects()):
            raise InputError(f"prepare.data has the subject {subject} of the job's own data, which no base may know.")
        # With a seed of its own, one base serves every seed of the job.
        seed = job.seed if job.prepare.data.source.seed is None else job.prepare.data.source.seed
        method = learning(settings, len(rows))
        self.trainings.append(Training("prepare", job.model, method, settings, rows, [], seed, Removed(), False))
        return self.trainings[-1], rows if job.prepare.replay else []

    def _lessons(self, *splits: str) -> list[tuple[str, TrainSettings, list[Row]]]:
        """The job's steps that teach those splits."""
        rows = self.data.rows(*splits)
        steps = (("pretrain", self.job.pretrain), ("finetune", self.job.finetune))
        return [(step, own, _documents(rows) if step == "pretrain" else rows) for step, own in steps if own]

    def _teach(self, model: ModelSource, *splits: str) -> ModelSource:
        job, is_oracle = self.job, "forget" not in splits
        for step, settings, taught in self._lessons(*splits):
            require(
                bool(self.data.rows(*splits)),
                f"{'The oracle' if is_oracle else step} has no rows to train on: the retain set is empty.",
            )
            require(bool(taught), "pretrain trains on the rows' contexts, and the data has no context column.")
            is_last = step == "finetune" or job.finetune is None
            name = step if not is_oracle else "oracle" if is_last else "oracle/pretrain"
            removes = Removed.from_splits(self.data, "forgotten")
            model = Training(
                name,
                model,
                learning(settings, len(taught), replays=bool(self._replayed)),
                settings,
                in_order(taught),
                self._replayed,
                job.seed,
                removes,
                self.data.context_in_prompt,
            )
            self.trainings.append(model)
        return model

    def _unlearn(self, original: ModelSource) -> Training:
        job, unlearn = self.job, self.job.unlearn
        assert unlearn and self.method
        require(
            "retain" in self.data.splits or not self.method.uses_retain,
            f"The retain set is empty, and {unlearn.method_name} trains on it. Set unlearn.retain_loss=none.",
        )
        teaching = [(settings, rows) for _, settings, rows in self._lessons("retain", SPARED)]
        phases = Phases(
            start=unlearn.start or original,
            forget=in_order(self.data.rows("forget")),
            retain=in_order(self.data.rows("retain")),
            seed=job.seed,
            settings=unlearn.settings,
            _are_settings_given=replace(unlearn.settings, evaluate_every=None)
            != UnlearnSettings(lr=unlearn.method.default_lr),
            _base=self._base if teaching else job.base if isinstance(job.base, ModelSpec) else None,
            _spared=self.data.rows(SPARED),
            _teaching=teaching,
            _replayed=self._replayed,
            _rewriter=partial(self.data.derived, Rewriter),
            _with_context=self.data.context_in_prompt,
        )
        removes = Removed.from_splits(self.data, "forget", "forgotten")
        if self.recipe and job.model and self.recipe.sources:
            # The base knows nothing of the requests that the original has served.
            earlier = Removed.from_model(files_of(job.model, weights=False))
            earlier.refuse_training_on(self.data.rows("retain", SPARED), "unlearn", job.model.path)
            removes |= earlier
        try:
            self.trainings += trainings_of(self.method, phases, removes)
        except InputError as error:
            raise InputError(f"unlearn: {unlearn.method_name}: {error}") from error
        if every := unlearn.settings.evaluate_every:
            require(
                bool(job.benchmarks), "unlearn.evaluate_every runs the job's benchmarks, and it has none. List one."
            )
            require(
                not isinstance(self.trainings[-1].method, Edit), f"{unlearn.method_name} takes no steps to evaluate."
            )
            self.trainings[-1] = replace(self.trainings[-1], snapshot_every=every)
        return self.trainings[-1]


def load_data(job: Job, data: Data, loaded: dict[str, Dataset]) -> Dataset:
    key = digest(data.section(), job.seed)
    if key not in loaded:
        own = data.source.load(job.seed if data.source.seed is None else data.source.seed)
        loaded[key] = own if own.seed == job.seed else replace(own, seed=job.seed)
    return loaded[key]


def plans_of(work: Job | Sweep | Repeats, loaded: dict[str, Dataset] | None = None) -> list[Plan]:
    """The job's plan, or one for each trial of its sweep. Of several seeds, the first's."""
    loaded, work = {} if loaded is None else loaded, first_work(work)
    if not isinstance(work, Sweep):
        return [Plan(work, loaded)]
    plans, trials = [], []
    for trial in work.trials:
        try:
            plans.append(Plan(trial.job, loaded))
            trials.append(trial)
        except TooFewSubjects as error:
            if not work.settings.where_possible or (not plans and trial is work.trials[-1]):
                raise
            warn(f"The trial {trial.name} is left out. {str(error).removesuffix(' Lower it.')}")
    work.trials = trials
    return plans


def distinct_unlearnings(plans: Sequence[Plan]) -> list[Training]:
    """One for each way of training, to try before a sweep starts."""
    return _distinct(each for plan in plans if isinstance(each := plan.models.get("unlearned"), Training))


def distinct_trainings(plans: Sequence[Plan]) -> list[Training]:
    return _distinct(training for plan in plans for training in plan.trainings)


def _distinct(trainings: Iterable[Training]) -> list[Training]:
    found: dict[str, Training] = {}
    for training in trainings:
        settings = to_section(training.settings) | dict.fromkeys(["lr", "epochs", "max_steps"])
        way = (
            training.name,
            type(training.method).__name__,
            to_section(training.method),
            settings,
            to_section(training.root),
        )
        found.setdefault(digest(way), training)
    return list(found.values())


def _is_adapter_on(adapter: ModelSpec, model: ModelSpec) -> bool:
    base = files_of(adapter, weights=False).base
    return base is not None and Path(base.path).samefile(files_of(model, weights=False).path)


def _with_every_turn_trained(data: Dataset) -> Dataset:
    """So that the audit finds the facts in a user's and a tool's turns too."""

    def marked(row: Row) -> Row:
        if not is_trained(row.turns):
            return row
        turns = [turn | {TRAINED: True} if turn["content"] and turn["role"] != "system" else turn for turn in row.turns]
        return replace(row, messages=json.dumps(turns, ensure_ascii=False))

    return replace(data, splits={name: list(map(marked, rows)) for name, rows in data.splits.items()})


def _documents(rows: Sequence[Row]) -> list[Row]:
    texts = {(row.subject, row.context or row.text): row for row in rows if row.context or row.text}
    return [
        Row(id=row.id, subject=row.subject, group=row.group, text=text, kind=CONTEXT if row.context else "")
        for (_, text), row in texts.items()
    ]
