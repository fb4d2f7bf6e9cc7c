"""MLflow. Only the driver writes to it."""

import os
import re
import time
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from filelock import FileLock

from vestige.core.console import warn
from vestige.core.digests import digest
from vestige.core.environment import set_defaults
from vestige.core.errors import first_line
from vestige.core.secrets import without_password
from vestige.evaluation.sample_files import SET, first_of_each
from vestige.inference.episodes import OTHER_SUBJECTS
from vestige.job.schema import Tracking
from vestige.job.sweep import Trial
from vestige.results.folder import EVIDENCE, EVIDENCE_PAGE
from vestige.results.summary import NAME, main_model, without_subjects
from vestige.results.traces import log_traces
from vestige.store.layout import tracking_uri

T = TypeVar("T")
SAMPLES = "samples.json"
_SAMPLES_SHOWN = 25
_SAMPLE_COLUMNS = [*SET, "id", "subject", "question", "answer", "prediction", "status", OTHER_SUBJECTS]
_FLUSH_SECONDS = 2
_LONGEST_KEY = 250
_REQUEST = re.compile("subjects|mentions|^rows ")


class Tracker:
    """A job's run and its children. A failure is a warning: the results are in their folder whatever happens here."""

    def __init__(self, settings: Tracking, folder: Path, name: str, is_request: bool = False) -> None:
        # MLflow's own retries would hold a run up for minutes.
        set_defaults({"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"})
        self.uri = settings.uri or os.environ.get("MLFLOW_TRACKING_URI") or tracking_uri(folder)
        self.is_local = urlsplit(self.uri).scheme in ("", "file", "sqlite")
        self.sends_text = (self.is_local and not is_request) if settings.text is None else settings.text
        self._sends_evidence = self.sends_text or is_request
        self.run_id: str | None = None
        self.error: str | None = None
        self._folder, self._name = folder, name
        self._points: list[Any] = []
        self._last_steps: dict[str, int] = {}
        self._flushed_at = 0.0

    def start(self, job: Mapping[str, Any], parent: str | None = None) -> None:
        self._attempt(lambda: self._start(job, parent))

    def log_point(self, step: str, point: Mapping[str, float]) -> None:
        # A restarted worker reports its curve from the start.
        if point["step"] > self._last_steps.get(step, 0):
            self._last_steps[step] = int(point["step"])
            self._points += _curve_metrics(step, point)
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self._attempt(self._flush)

    def log_references(self, summary: Mapping[str, Any], job: Mapping[str, Any], trial: Trial) -> None:
        """The models that a sweep's trials share. `trial` has the swept settings that they depend on."""
        suffix = f" ({trial.name})" if trial.params else ""
        for name in summary["models"]:
            self._attempt(lambda name=name: self._log_child(name + suffix, name, summary, job, trial.params))  # type: ignore[misc]

    def log_trial(
        self,
        trial: Trial,
        job: Mapping[str, Any],
        entry: Mapping[str, Any],
        summary: Mapping[str, Any],
        curve: Sequence[Any],
    ) -> str | None:
        def log() -> str:
            run_id = self._log_child(trial.name, main_model(summary), summary, job, trial.params)
            points = [metric for step, point in curve for metric in _curve_metrics(step, point)]
            self.client.log_batch(run_id, metrics=points)
            self._tag(run_id, {"status": entry["status"], "collapsed": entry["collapsed"]})
            self._log_results(run_id, summary, Path(entry["results"]))
            return run_id

        return self._attempt(log)

    def log_attempt(
        self, name: str, settings: Mapping[str, Any], summary: Mapping[str, Any], curve: Sequence[Any]
    ) -> str | None:
        def log() -> str:
            run_id = self._log_child(name, "unlearned", summary, {"unlearn": settings}, {})
            self.client.log_batch(run_id, metrics=[each for entry in curve for each in _curve_metrics(*entry)])
            self._tag(run_id, {"verdict": summary["audit"]["verdict"]})
            return run_id

        return self._attempt(log)

    def log_failure(self, trial: Trial, error: str) -> str | None:
        def log() -> str:
            run_id = self._create_run(trial.name, {}, trial.params, self.run_id)
            self._tag(run_id, {"status": "failed"} | ({"error": error} if self.sends_text else {}))
            self.client.set_terminated(run_id, "FAILED")
            return run_id

        return self._attempt(log)

    def finish(self, summary: Mapping[str, Any], folder: Path) -> None:
        self._attempt(lambda: self._finish(summary, folder))

    def abandon(self, status: str) -> None:
        self._attempt(self._flush)
        self._attempt(lambda: self.client.set_terminated(self.run_id, status))

    def describe(self) -> dict[str, Any]:
        error = {"error": self.error} if self.error else {}
        return {"uri": without_password(self.uri, self.uri), "run_id": self.run_id, **error}

    def _attempt(self, call: Callable[[], T]) -> T | None:
        if self.error:
            return None
        try:
            # MLflow's own deprecations are nothing that a user can act on.
            with warnings.catch_warnings(action="ignore"):
                return call()
        except Exception as error:
            self.error = without_password(first_line(error), self.uri)[:300]
            warn(
                f"MLflow at {without_password(self.uri, self.uri)} failed: {self.error}\n"
                "The results are kept. Once it is back, running the job again logs them from the store."
            )
            return None

    def _start(self, job: Mapping[str, Any], parent: str | None) -> None:
        from mlflow import MlflowClient

        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        # Two jobs must not both create the database or the experiment.
        with FileLock(self._folder / "lock"):
            self.client = MlflowClient(self.uri)
            experiment = self.client.get_experiment_by_name(self._name)
            artifacts = (self._folder / "artifacts").as_uri() if self.is_local else None
            self._experiment = (
                experiment.experiment_id if experiment else self.client.create_experiment(self._name, artifacts)
            )
            if not experiment:
                # With traces in it, the UI would otherwise open on its pages for agents and hide the runs.
                self.client.set_experiment_tag(self._experiment, "mlflow.experimentKind", "custom_model_development")
        self.run_id = self._create_run(f"seed {job['seed']}" if parent else self._name, job, {}, parent)

    def _create_run(
        self, name: str, job: Mapping[str, Any], swept: Mapping[str, Any], parent: str | None = None
    ) -> str:
        from mlflow.entities import Param

        name = "trial" if not self.sends_text and _REQUEST.search(str(swept)) else name
        tags = {"mlflow.parentRunId": parent} if parent else {}
        run_id: str = self.client.create_run(self._experiment, run_name=name[:250], tags=tags).info.run_id
        parameters = dict(self._parameters(swept)) | dict(self._parameters(job))
        self.client.log_batch(run_id, params=[Param(metric_key(key), value) for key, value in parameters.items()])
        return run_id

    def _parameters(self, section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
        for key, value in section.items():
            if key == "request" and not self.sends_text:
                continue
            if isinstance(value, Mapping) and key != "mentions":
                yield from self._parameters(value, f"{prefix}{key}.")
            elif len(str(value)) > 6000 or (not self.sends_text and _REQUEST.search(f"{key} {value}")):
                yield f"{prefix}{key}", f"{len(value)} values" if isinstance(value, list) else "not shown"
            else:
                yield f"{prefix}{key}", str(value)

    def _tag(self, run_id: str, facts: Mapping[str, Any]) -> None:
        from mlflow.entities import RunTag

        self.client.log_batch(run_id, tags=[RunTag(key, str(value)[:5000]) for key, value in facts.items()])

    def _flush(self) -> None:
        points, self._points, self._flushed_at = self._points, [], time.monotonic()
        self.client.log_batch(self.run_id, metrics=points)

    def _finish(self, summary: Mapping[str, Any], folder: Path) -> None:
        assert self.run_id
        self._flush()
        if "seeds" in summary:
            self._log_spread(summary)
            return
        if "trials" not in summary:
            # Every model is a run with the same keys, so that the UI compares them. The job's own run is the main one.
            main = main_model(summary) if summary["models"].keys() & {"original", "unlearned"} else None
            for name in summary["models"]:
                if name == main:
                    self._log_model(self.run_id, name, summary)
                else:
                    self._log_child(name, name, summary, {}, {})
        elif (best := summary["sweep"]["best"]) is not None:
            self._tag(summary["trials"][best]["run_id"], {"best": True})
            self._tag(self.run_id, {"best_run_id": summary["trials"][best]["run_id"]})
        self._log_results(self.run_id, summary, folder)
        self.client.set_terminated(self.run_id)

    def _log_spread(self, summary: Mapping[str, Any]) -> None:
        """Each seed is a child run, which has all else."""
        from mlflow.entities import Metric

        spreads = summary["seeds"]["metrics"][main_model(summary)]
        values = {f"{key}/{part}": own[part] for key, own in spreads.items() for part in ("mean", "sd")}
        metrics = [
            Metric(safe, values[key], _now(), 0) for key, safe in metric_keys(values).items() if values[key] is not None
        ]
        self.client.log_batch(self.run_id, metrics=metrics)
        self.client.set_terminated(self.run_id)

    def _log_child(
        self, title: str, model: str, summary: Mapping[str, Any], job: Mapping[str, Any], swept: Mapping[str, Any]
    ) -> str:
        run_id = self._create_run(title, job, swept, self.run_id)
        self._log_model(run_id, model, summary)
        self.client.set_terminated(run_id)
        return run_id

    def _log_model(self, run_id: str, name: str, summary: Mapping[str, Any]) -> None:
        from mlflow.entities import LoggedModelOutput, Metric

        model, provenance = summary["models"][name], summary["provenance"]
        facts = {"model": name, **{key: str(model[key]) for key in ("path", "digest", "backend", "dtype")}}
        # External: MLflow records where the checkpoint is, and does not copy it.
        tags = facts | {"mlflow.model.isExternal": "true"}
        logged = self.client.create_logged_model(self._experiment, re.sub(r"\W", "_", name), run_id, tags)
        self.client.finalize_logged_model(logged.model_id, "READY")
        self.client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
        versions = {f"version.{package}": version for package, version in provenance["versions"].items()}
        self._tag(run_id, facts | {"data_digest": provenance["data_digest"]} | versions)
        metrics = [
            Metric(safe, model["metrics"][key]["value"], _now(), 0, model_id=logged.model_id)
            for key, safe in metric_keys(model["metrics"]).items()
        ]
        self.client.log_batch(run_id, metrics=metrics)

    def _log_results(self, run_id: str, summary: Mapping[str, Any], folder: Path) -> None:
        for point in summary.get("curves", ()):
            values = {key: estimate["value"] for key, estimate in point["metrics"].items()}
            self.client.log_batch(run_id, metrics=_snapshot_metrics(point["step"], values))
        if audit := summary.get("audit"):
            note = "\n".join(
                [
                    f"**Verdict: {audit['verdict']}**\n",
                    *(f"- {reason}" for reason in audit["reasons"]),
                    f"\n{audit['scope']['text']}",
                ]
            )
            self._tag(run_id, {"verdict": audit["verdict"], "mlflow.note.content": note})
        self.client.log_dict(run_id, dict(summary) if self.sends_text else without_subjects(summary), NAME)
        for name in (EVIDENCE, EVIDENCE_PAGE) if audit and self._sends_evidence else ():
            self.client.log_artifact(run_id, folder / name)
        if self.sends_text:
            self.client.log_artifact(run_id, folder / "job.yaml")
            self.client.log_artifact(run_id, folder / "report.html")
            rows = first_of_each(folder, SET, _SAMPLES_SHOWN)
            self.client.log_table(run_id, {name: [row.get(name) for row in rows] for name in _SAMPLE_COLUMNS}, SAMPLES)
            log_traces(self.uri, self._experiment, run_id, folder)


def metric_key(key: str) -> str:
    """A group's name can hold characters that MLflow refuses, and parts that it takes for a path out of its folder."""
    safe = re.sub(r"[^\w ./:-]", "_", key)[:_LONGEST_KEY]
    return re.sub(r"(?<![^/])\.{0,2}(?![^/])|^\.\.", lambda part: "_" * (len(part[0]) or 1), safe)[
        :_LONGEST_KEY
    ].rstrip("/")


def metric_keys(keys: Collection[str]) -> dict[str, str]:
    """Two groups must not become one metric, so an altered key that another has too ends in a digest."""
    uses = Counter(map(metric_key, keys))
    return {
        key: safe if (safe := metric_key(key)) == key or uses[safe] == 1 else f"{safe[:240]}_{digest(key)[:8]}"
        for key in keys
    }


def _curve_metrics(step: str, point: Mapping[str, float]) -> list[Any]:
    from mlflow.entities import Metric

    shown = [key for key in point if key != "step" and (key != "forget" or step == "unlearn")]
    return [Metric(f"train/{step}/{key}", point[key], _now(), int(point["step"])) for key in shown]


def _snapshot_metrics(step: int, values: Mapping[str, float]) -> list[Any]:
    from mlflow.entities import Metric

    return [Metric(metric_key(f"curve/{safe}"), values[key], _now(), step) for key, safe in metric_keys(values).items()]


def _now() -> int:
    return int(time.time() * 1000)
