"""An MLflow run, which is open from the start of its work to its end."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from vestige.core.secrets import without_password
from vestige.evaluation.sample_files import SET, first_of_each
from vestige.inference.episodes import OTHER_SUBJECTS
from vestige.job.schema import Job
from vestige.metrics.estimates import Metrics
from vestige.results.folder import EVIDENCE, EVIDENCE_PAGE, JOB_FILE, REPORT
from vestige.results.headlines import headline_keys, invalid_lines
from vestige.results.schema import MlflowLink, RunResult
from vestige.results.summary import NAME, as_json
from vestige.results.tracking.connection import Connection
from vestige.results.tracking.models import LoggedModels
from vestige.results.tracking.names import metric_keys, parameters, without_subjects
from vestige.results.tracking.traces import log_traces

P = ParamSpec("P")
SAMPLES = "samples.json"
HEADLINE = "_headline"
"""MLflow lists metrics by name, so the main ones are logged again under a name that comes first."""
_SAMPLES_SHOWN = 25
_SAMPLE_COLUMNS = [*SET, "id", "subject", "question", "answer", "prediction", "status", OTHER_SUBJECTS]
_FLUSH_SECONDS = 2


def _attempted(method: Callable[Concatenate["TrackedRun", P], None]) -> Callable[Concatenate["TrackedRun", P], None]:
    @wraps(method)
    def call(run: "TrackedRun", /, *arguments: P.args, **named: P.kwargs) -> None:
        run.connection.attempt(lambda: method(run, *arguments, **named))

    return call


class TrackedRun(AbstractContextManager["TrackedRun"]):
    """Leaving it by an error ends it, and its children that are still open, as FAILED or KILLED."""

    def __init__(
        self,
        connection: Connection,
        name: str,
        settings: Mapping[str, Any],
        parent: "TrackedRun | None" = None,
        label: str = "",
        shares_models: bool = False,
    ) -> None:
        """Opens the run.

        Args:
            connection: Where it goes.
            name: What MLflow calls it.
            settings: Its parameters, nested or under dotted keys.
            parent: The run of the job that it is a part of.
            label: What tells it from its siblings. It goes into the names of its models and children.
            shares_models: It is a trial, whose parent logs the models that all trials have in common.
        """
        self.connection, self.label, self._shares_models = connection, label, shares_models
        self.id: str | None = None
        self.models: LoggedModels = parent.models if parent else LoggedModels(connection)
        self._children: dict[str, TrackedRun] = {}
        self._is_open = True
        self._points: list[Any] = []
        self._last_steps: dict[str, int] = {}
        self._flushed_at = 0.0
        self._start(name, settings, parent)

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        self.end("FINISHED" if kind is None else "FAILED" if issubclass(kind, Exception) else "KILLED")

    @property
    def link(self) -> MlflowLink:
        uri = self.connection.uri
        return MlflowLink(without_password(uri, uri), self.id, self.connection.error)

    def child(
        self, name: str, settings: Mapping[str, Any], label: str = "", shares_models: bool = False
    ) -> "TrackedRun":
        if self.label not in name:
            name, label = f"{name} {self.label}", f"{label} {self.label}".strip()
        if name in self._children:
            name = f"{name} #{len(self._children) + 1}"
        self._children[name] = TrackedRun(self.connection, name, settings, self, label, shares_models)
        return self._children[name]

    @_attempted
    def log_point(self, step: str, point: Mapping[str, float]) -> None:
        # A restarted worker reports its curve from the start.
        if point["step"] > self._last_steps.get(step, 0):
            self._last_steps[step] = int(point["step"])
            shown = [key for key in point if key != "step" and (key != "forget" or step == "unlearn")]
            self._points += _metrics({f"train/{step}/{key}": point[key] for key in shown}, int(point["step"]))
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self._flush()

    @_attempted
    def log_values(self, values: Mapping[str, float], step: int = 0) -> None:
        self.connection.client.log_batch(self.id, metrics=_metrics(values, step))

    def log_snapshot(self, step: int, metrics: Metrics) -> None:
        self.log_values({f"curve/{key}": measured.value for key, measured in metrics.items()}, step)

    @_attempted
    def tag(self, facts: Mapping[str, Any], run_id: str | None = None) -> None:
        from mlflow.entities import RunTag

        self.connection.client.log_batch(
            run_id or self.id, tags=[RunTag(key, str(value)[:5000]) for key, value in facts.items()]
        )

    @_attempted
    def log_metrics(self, job: Job, result: RunResult) -> None:
        """Every model is a run with the same keys, so that the UI compares them. This run is the main model's."""
        if result.invalid:
            self.tag({"invalid": "\n".join(invalid_lines(result))})
        if result.seeds:
            spreads = result.seeds.metrics[result.main_name]
            self.log_values({f"{key}/mean": own.mean for key, own in spreads.items()})
            self.log_values({f"{key}/sd": own.sd for key, own in spreads.items() if own.sd is not None})
        elif result.sweep:
            self.tag({"best_run_id": result.best.run_id} if result.best else {})
        else:
            is_about_one = result.main_name in ("original", "unlearned")
            if is_about_one:
                self.log_model(job, result, result.main_name)
            for name in () if self._shares_models else result.models:
                if not (is_about_one and name == result.main_name):
                    with self.child(name, {}) as run:
                        run.log_model(job, result, name)

    @_attempted
    def log_model(self, job: Job, result: RunResult, name: str) -> None:
        from mlflow.entities import LoggedModelInput, LoggedModelOutput

        assert self.id
        client, model, provenance = self.connection.client, result.models[name], result.provenance
        self.models.log_lineage(result, name, self.id, self.label)
        model_id = self.models.id_of(model.path, model.digest)
        client.log_outputs(self.id, [LoggedModelOutput(model_id, 0)])
        parents = [(each.parent_path, each.parent_digest) for each in result.checkpoints if each.path == model.path]
        inputs = [LoggedModelInput(self.models.id_of(*parent)) for parent in parents]
        client.log_inputs(self.id, [_data_set(job.data.name, provenance.data_digest)], inputs)
        facts = {"model": name, "path": model.path, "digest": model.digest, "backend": model.backend}
        facts |= {"data_digest": provenance.data_digest, "dtype": str(model.dtype)}
        facts |= {"mlflow.source.git.commit": provenance.commit} if provenance.commit else {}
        self.tag(facts | {f"version.{package}": version for package, version in provenance.versions.items()})
        values = {key: measured.value for key, measured in model.metrics.items()}
        headlines = {f"{HEADLINE}/{key}": values[key] for key in headline_keys(job, result) if key in values}
        client.log_batch(self.id, metrics=_metrics(headlines | values, 0, model_id))
        for point in result.curves or () if name == "unlearned" else ():
            self.log_snapshot(point.step, point.metrics)
        if result.audit and name == "unlearned":
            audit = result.audit
            note = [f"**Verdict: {audit.verdict}**", "", *(f"- {each}" for each in audit.reasons), "", audit.scope.text]
            self.tag({"verdict": audit.verdict, "mlflow.note.content": "\n".join(note)})

    @_attempted
    def log_files(self, result: RunResult) -> None:
        if result.seeds:
            # Each seed's own run has them.
            return
        assert self.id
        connection, client, folder = self.connection, self.connection.client, Path(result.path)
        client.log_dict(self.id, as_json(result) if connection.sends_text else without_subjects(as_json(result)), NAME)
        for name in (EVIDENCE, EVIDENCE_PAGE) if result.audit and connection.sends_evidence else ():
            client.log_artifact(self.id, folder / name)
        if connection.sends_text:
            client.log_artifact(self.id, folder / JOB_FILE)
            client.log_artifact(self.id, folder / REPORT)
            rows = first_of_each(folder, SET, _SAMPLES_SHOWN)
            client.log_table(self.id, {name: [row.get(name) for row in rows] for name in _SAMPLE_COLUMNS}, SAMPLES)
            log_traces(connection.uri, connection.experiment, self.id, folder)

    @_attempted
    def log_artifacts(self, files: Collection[Path]) -> None:
        """Each under the name of its folder."""
        for file in files:
            self.connection.client.log_artifact(self.id, file, file.parent.name)

    @_attempted
    def mark_dropped(self, paths: Collection[str]) -> None:
        self.models.drop(paths)

    @_attempted
    def end(self, status: str = "FINISHED") -> None:
        for child in self._children.values():
            child.end(status)
        if self._is_open:
            self._is_open = False
            self._flush()
            self.connection.client.set_terminated(self.id, status)

    @_attempted
    def _start(self, name: str, settings: Mapping[str, Any], parent: "TrackedRun | None") -> None:
        from mlflow.entities import Param

        connection = self.connection
        tags = {"mlflow.parentRunId": parent.id} if parent else {}
        self.id = connection.client.create_run(connection.experiment, run_name=name[:250], tags=tags).info.run_id
        shown = dict(parameters(settings, connection.sends_text))
        connection.client.log_batch(self.id, params=[Param(key, value) for key, value in shown.items()])

    def _flush(self) -> None:
        points, self._points, self._flushed_at = self._points, [], time.monotonic()
        if points:
            self.connection.client.log_batch(self.id, metrics=points)


def _metrics(values: Mapping[str, float], step: int, model_id: str | None = None) -> list[Any]:
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    return [Metric(safe, values[key], now, step, model_id=model_id) for key, safe in metric_keys(values).items()]


def _data_set(name: str, digest: str) -> Any:
    """Its name and its digest, and none of its rows."""
    from mlflow.data.code_dataset_source import CodeDatasetSource
    from mlflow.data.meta_dataset import MetaDataset
    from mlflow.entities import Dataset, DatasetInput

    return DatasetInput(Dataset(**MetaDataset(CodeDatasetSource({"data.name": name}), name, digest).to_dict()))
