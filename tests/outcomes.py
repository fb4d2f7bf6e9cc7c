"""Short ways to read a run's results."""


def values(summary, model):
    return {key: estimate["value"] for key, estimate in summary["models"][model]["metrics"].items()}


def samples_of(summary):
    import pyarrow.parquet as pq

    return pq.read_table(f"{summary['path']}/samples").to_pylist()


def steps_of(summary):
    return {step["name"]: step for step in summary["steps"]}


def losses_of(uri, run_id):
    from mlflow import MlflowClient

    history = MlflowClient(uri).get_metric_history(run_id, "train/unlearn/loss")
    return [point.value for point in sorted(history, key=lambda point: point.step)]
