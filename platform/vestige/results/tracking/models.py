"""Checkpoints as MLflow's logged models. They are external: MLflow records where each is, and does not copy it."""

import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from vestige.core.console import warn
from vestige.core.errors import first_line
from vestige.results.schema import RunResult
from vestige.results.tracking.connection import Connection
from vestige.results.tracking.names import parameters
from vestige.store.layout import Store, tracking_uri

_STATE, _IS_EXTERNAL = "checkpoint", "mlflow.model.isExternal"


class LoggedModels:
    """Each model is logged once in an experiment, however many runs use it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._known: dict[tuple[str, str], Any] = {}

    def log_lineage(self, result: RunResult, name: str, run_id: str, label: str) -> None:
        """Logs one of the result's models and the checkpoints on its way, each after its parent."""
        roles = {model.path: role for role, model in result.models.items()}
        for each in result.checkpoints:
            if each.step.startswith("oracle") != (name == "oracle"):
                continue
            start = roles.get(each.parent_path, Path(each.parent_path).name)
            parent = self._log(each.parent_path, each.parent_digest, start, run_id)
            # MLflow's columns cut a name's end off, so what differs between trials comes first.
            shown = f"{label} {roles.get(each.path, each.step)}"
            tags = {"step": each.step, "parent": parent.name, "parent_model_id": parent.model_id, _STATE: "stored"}
            self._log(each.path, each.digest, shown, run_id, tags, each.settings)
        self._log(result.models[name].path, result.models[name].digest, f"{label} {name}", run_id)

    def id_of(self, path: str, digest: str) -> str:
        return str(self._known[path, digest].model_id)

    def _log(
        self,
        path: str,
        digest: str,
        name: str,
        run_id: str,
        tags: Mapping[str, str] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Any:
        if (path, digest) not in self._known:
            client, experiment = self._connection.client, self._connection.experiment
            alike = client.search_logged_models([experiment], f"tags.digest = '{digest}'")
            model = next((each for each in alike if each.tags["path"] == path and _is_ready(each)), None)
            if model is None:
                own = {"path": path, "digest": digest, _IS_EXTERNAL: "true", **(tags or {})}
                shown = dict(parameters(settings or {}, self._connection.sends_text))
                safe = re.sub(r"[^\w=+ -]", "_", f"{name.strip()[:200]} {digest[:6]}")
                model = client.create_logged_model(experiment, safe, run_id, own, shown)
                _log_mlmodel(client, model)
                client.finalize_logged_model(model.model_id, "READY")
            self._known[path, digest] = model
        return self._known[path, digest]

    def drop(self, paths: Collection[str]) -> None:
        self._known = {key: model for key, model in self._known.items() if key[0] not in paths}
        mark_dropped(self._connection.client, paths)


def mark_dropped_in_store(store: Store, paths: Collection[str]) -> None:
    """In the store's own MLflow. Nothing is known of a tracking server here."""
    if paths and (store.tracking / "mlflow.db").is_file():
        from mlflow import MlflowClient

        try:
            mark_dropped(MlflowClient(tracking_uri(store.tracking)), paths)
        except Exception as error:
            warn(f"The checkpoints are removed, but MLflow could not mark their models: {first_line(error)}")


def mark_dropped(client: Any, paths: Collection[str]) -> None:
    """In every experiment. Their metrics stay. Of MLflow's states, only FAILED says that a model cannot be loaded."""
    experiments, token = [each.experiment_id for each in client.search_experiments()], None
    dropped = []
    while paths and token != "":
        page = client.search_logged_models(experiments, f"tags.`{_IS_EXTERNAL}` = 'true'", page_token=token)
        dropped += [model for model in page if model.tags.get("path") in paths and _is_ready(model)]
        token = page.token or ""
    for model in dropped:
        client.set_logged_model_tags(model.model_id, {_STATE: "dropped"})
        client.finalize_logged_model(model.model_id, "FAILED")


def _log_mlmodel(client: Any, model: Any) -> None:
    """A registry needs this file. `create_external_model` writes the same, but only through MLflow's global client."""
    from mlflow.models import Model, infer_signature

    description = Model(
        artifact_path=model.artifact_location,
        run_id=model.source_run_id,
        model_uuid=model.model_id,
        model_id=model.model_id,
        signature=infer_signature(True, True),
        metadata={_IS_EXTERNAL: True},
    )
    with tempfile.TemporaryDirectory() as folder:
        description.save(Path(folder, "MLmodel"))
        client.log_model_artifacts(model.model_id, folder)


def _is_ready(model: Any) -> bool:
    return bool(model.status == "READY")
