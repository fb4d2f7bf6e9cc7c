"""The connection to MLflow. A failure is a warning: the results are in their folder whatever happens here."""

import logging
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from filelock import FileLock

from vestige.core.console import warn
from vestige.core.environment import set_defaults
from vestige.core.errors import first_line
from vestige.core.secrets import without_password
from vestige.job.schema import Job
from vestige.store.layout import tracking_uri

T = TypeVar("T")
_log = logging.getLogger(__name__)


class Connection:
    def __init__(self, job: Job, folder: Path) -> None:
        """`folder` is the store's own for tracking."""
        # MLflow's own retries would hold a run up for minutes.
        set_defaults({"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"})
        self.uri = job.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI") or tracking_uri(folder)
        self._is_local = urlsplit(self.uri).scheme in ("", "file", "sqlite")
        is_request = job.request is not None
        self.sends_text = (self._is_local and not is_request) if job.tracking.text is None else job.tracking.text
        self.sends_evidence = self.sends_text or is_request
        self.error: str | None = None
        self.attempt(lambda: self._open(job.name, folder))

    def attempt(self, call: Callable[[], T]) -> T | None:
        """After the first failure, nothing more is tried."""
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

    def _open(self, name: str, folder: Path) -> None:
        from mlflow import MlflowClient

        _log.debug("Tracking to %s", without_password(self.uri, self.uri))
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # Two jobs must not both create the database or the experiment.
        with FileLock(folder / "lock"):
            self.client = MlflowClient(self.uri)
            if experiment := self.client.get_experiment_by_name(name):
                self.experiment: str = experiment.experiment_id
                return
            artifacts = (folder / "artifacts").as_uri() if self._is_local else None
            # With traces in it, the UI would otherwise open on its pages for agents and hide the runs.
            kind = {"mlflow.experimentKind": "custom_model_development"}
            self.experiment = self.client.create_experiment(name, artifacts, kind)
