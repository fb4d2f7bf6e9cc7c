"""MLflow. Only the driver writes to it."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from vestige.console import warn
from vestige.environment import set_defaults
from vestige.errors import first_line
from vestige.job.schema import Tracking
from vestige.results.samples import read_samples
from vestige.store import tracking_uri

_SAMPLES_SHOWN = 25
_SAMPLE_COLUMNS = (
    "model",
    "benchmark",
    "split",
    "condition",
    "id",
    "subject",
    "question",
    "answer",
    "prediction",
    "status",
)
_FLUSH_SECONDS = 2


def without_password(uri: str) -> str:
    return re.sub(r"(?<=://)[^/@]*@", "", uri)


class Tracker:
    """One MLflow run. A tracking failure is a warning: the results are in the run's folder whatever happens here."""

    def __init__(self, settings: Tracking, folder: Path, name: str) -> None:
        # MLflow's own retries would hold a run up for minutes.
        set_defaults({"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"})
        self.uri = settings.uri or os.environ.get("MLFLOW_TRACKING_URI") or tracking_uri(folder)
        self.is_local = urlsplit(self.uri).scheme in ("", "file", "sqlite")
        self.sends_text = self.is_local if settings.text is None else settings.text
        self.run_id: str | None = None
        self.error: str | None = None
        self._folder, self._name = folder, name
        self._points: list[Any] = []
        self._last_steps: dict[str, int] = {}
        self._flushed_at = 0.0

    def start(self, job: Mapping[str, Any]) -> None:
        self._attempt(self._start, job)

    def log_point(self, step: str, point: Mapping[str, float]) -> None:
        from mlflow.entities import Metric

        number = int(point["step"])
        # A restarted worker reports its curve from the start.
        if number > self._last_steps.get(step, 0):
            self._last_steps[step] = number
            shown = [key for key in point if key != "step" and (key != "forget" or step == "unlearn")]
            self._points += [Metric(f"train/{step}/{key}", point[key], _now(), number) for key in shown]
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self._attempt(self._flush)

    def finish(self, summary: Mapping[str, Any], folder: Path) -> None:
        self._attempt(self._finish, summary, folder)

    def abandon(self, status: str) -> None:
        self._attempt(self._flush)
        self._attempt(lambda: self.client.set_terminated(self.run_id, status))

    def describe(self) -> dict[str, Any]:
        return {"uri": without_password(self.uri), "run_id": self.run_id} | (
            {"error": self.error} if self.error else {}
        )

    def _attempt(self, call: Any, *arguments: Any) -> None:
        if self.error:
            return
        try:
            call(*arguments)
        except Exception as error:
            self.error = without_password(first_line(error))[:300]
            warn(f"MLflow at {without_password(self.uri)} failed, so this run is not tracked: {self.error}")

    def _start(self, job: Mapping[str, Any]) -> None:
        from mlflow import MlflowClient

        self._folder.mkdir(parents=True, exist_ok=True)
        # Two jobs must not both create the database or the experiment.
        with FileLock(self._folder / "lock"):
            self.client = MlflowClient(self.uri)
            experiment = self.client.get_experiment_by_name(self._name)
            artifacts = (self._folder / "artifacts").as_uri() if self.is_local else None
            self._experiment = (
                experiment.experiment_id if experiment else self.client.create_experiment(self._name, artifacts)
            )
        self.run_id = self._create_run(self._name, dict(self._parameters(job)))

    def _create_run(self, name: str, parameters: Mapping[str, str], parent: str | None = None) -> str:
        from mlflow.entities import Param

        tags = {"mlflow.parentRunId": parent} if parent else {}
        run_id: str = self.client.create_run(self._experiment, run_name=name, tags=tags).info.run_id
        self.client.log_batch(run_id, params=[Param(key, value) for key, value in parameters.items()])
        return run_id

    def _parameters(self, section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
        for key, value in section.items():
            if isinstance(value, Mapping):
                yield from self._parameters(value, f"{prefix}{key}.")
            elif key == "subjects" and (not self.sends_text or len(str(value)) > 6000):
                yield f"{prefix}{key}", f"{len(value)} subjects"
            else:
                yield f"{prefix}{key}", str(value)

    def _flush(self) -> None:
        points, self._points, self._flushed_at = self._points, [], time.monotonic()
        self.client.log_batch(self.run_id, metrics=points)

    def _finish(self, summary: Mapping[str, Any], folder: Path) -> None:
        assert self.run_id
        self._flush()
        models = summary["models"]
        # Every model is a run with the same keys, so that the UI compares them. The job's own run is its last model.
        main = next((name for name in ("unlearned", "original") if name in models), None)
        for name, model in models.items():
            run_id = self.run_id if name == main else self._create_run(name, {}, self.run_id)
            self._log_model(run_id, name, model, summary["provenance"])
            if run_id != self.run_id:
                self.client.set_terminated(run_id)
        self.client.log_artifact(self.run_id, folder / "summary.json")
        if self.sends_text:
            self.client.log_artifact(self.run_id, folder / "job.yaml")
            self.client.log_artifact(self.run_id, folder / "report.html")
            self.client.log_table(self.run_id, _some_samples(folder), "samples.json")
        self.client.set_terminated(self.run_id)

    def _log_model(self, run_id: str, name: str, model: Mapping[str, Any], provenance: Mapping[str, Any]) -> None:
        from mlflow.entities import LoggedModelOutput, Metric, RunTag

        facts = {"model": name, **{key: str(model[key]) for key in ("path", "digest", "backend", "dtype")}}
        # External: MLflow records where the checkpoint is, and does not copy it.
        tags = facts | {"mlflow.model.isExternal": "true"}
        logged = self.client.create_logged_model(self._experiment, re.sub(r"\W", "_", name), run_id, tags)
        self.client.finalize_logged_model(logged.model_id, "READY")
        self.client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
        facts |= {"data_digest": provenance["data_digest"]}
        facts |= {f"version.{package}": version for package, version in provenance["versions"].items()}
        metrics = [
            Metric(metric_key(key), estimate["value"], _now(), 0, model_id=logged.model_id)
            for key, estimate in model["metrics"].items()
        ]
        self.client.log_batch(run_id, metrics=metrics, tags=[RunTag(key, value) for key, value in facts.items()])


def metric_key(key: str) -> str:
    """A group's name can hold characters that MLflow refuses."""
    return re.sub(r"[^\w ./:-]", "_", key)[:250]


def _some_samples(folder: Path) -> dict[str, list[Any]]:
    shown: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for table in read_samples(folder):
        for row in table.select(_SAMPLE_COLUMNS).to_pylist():
            rows = shown.setdefault((row["benchmark"], row["split"], row["condition"], row["model"]), [])
            if len(rows) < _SAMPLES_SHOWN:
                rows.append(row)
    return {column: [row[column] for rows in shown.values() for row in rows] for column in _SAMPLE_COLUMNS}


def _now() -> int:
    return int(time.time() * 1000)
