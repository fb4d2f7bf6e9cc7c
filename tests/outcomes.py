"""Short ways to read a run's results."""


def values(summary, model):
    return {key: estimate["value"] for key, estimate in summary["models"][model]["metrics"].items()}


def samples_of(summary):
    import pyarrow.parquet as pq

    return pq.read_table(f"{summary['path']}/samples").to_pylist()


def steps_of(summary):
    return {step["name"]: step for step in summary["steps"]}
