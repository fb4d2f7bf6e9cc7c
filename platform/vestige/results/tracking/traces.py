"""A sample of agents' trajectories, as MLflow traces."""

import json
from pathlib import Path

from vestige.core.environment import temporarily
from vestige.evaluation.sample_files import SET, first_of_each
from vestige.inference.episodes import OTHER_SUBJECTS

SUBJECTS_TAG = "subjects"
_SHOWN = 3
_SPAN_TYPES = {"memory": "RETRIEVER", "derived_memory": "RETRIEVER", "remember": "MEMORY", "answer": "LLM"}


def log_traces(uri: str, experiment: str, run_id: str, folder: Path) -> None:
    rows = first_of_each(folder, SET, _SHOWN, having="trajectory")
    if not rows:
        return
    import mlflow

    # Traces go where the process's own address says. Sent in the background, they are dropped when a queue fills.
    before = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    with temporarily({"MLFLOW_ENABLE_ASYNC_TRACE_LOGGING": "false", "MLFLOW_TRACKING_URI": uri}):
        mlflow.set_tracking_uri(uri)
        mlflow.tracing.reset()
        try:
            for row in rows:
                subjects = [row["subject"], *json.loads(row.get(OTHER_SUBJECTS) or "[]")]
                tags = {name: row[name] for name in SET} | {SUBJECTS_TAG: json.dumps(subjects)}
                root = mlflow.start_span_no_context(
                    f"{row['model']} {row['condition']}",
                    "AGENT",
                    inputs=row["question"],
                    tags=tags,
                    metadata={"mlflow.sourceRun": run_id},
                    experiment_id=experiment,
                )
                for step in json.loads(row["trajectory"]):
                    kind, facts = _SPAN_TYPES.get(step["kind"], "TOOL"), {"facts": step["facts"]}
                    span = mlflow.start_span_no_context(step["kind"], kind, root, step["input"], facts)
                    span.end(outputs=step["output"])
                root.end(outputs=row["prediction"])
            mlflow.flush_trace_async_logging()
        finally:
            mlflow.set_tracking_uri(before)
