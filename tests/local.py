"""Runs jobs with the real loop, backends and store, but in this process. Tests of Ray itself use a cluster."""

from vestige.stages.capacity import Capacity
from vestige.stages.chunk_worker import ChunkWorker
from vestige.sweeps.trials import try_trial
from vestige.training.loop import train
from vestige.training.workers import Worker


def use_this_process(monkeypatch):
    import tiny

    def train_on_ray(cluster, task, share, output, scratch, on_step):
        return train(task, Worker(tiny.CPU), output, scratch, on_step)

    def roll_out(cluster, chunks, share, batch_size, on_done):
        worker = ChunkWorker(False, batch_size, on_done)
        for chunk in chunks:
            worker.answer(chunk)

    def run_on_tune(cluster, jobs, at_once, scratch, on_end):
        for record, job in jobs.items():
            on_end(record, *try_trial(job, record, at_once))

    monkeypatch.setattr("vestige.stages.tune.run_on_tune", run_on_tune)
    monkeypatch.setattr("vestige.stages.train.train_on_ray", train_on_ray)
    monkeypatch.setattr("vestige.stages.roll_out.roll_out", roll_out)
    monkeypatch.setattr("vestige.stages.cluster.Cluster.capacity", Capacity([(2.0, 0)], 1))
    monkeypatch.setattr("vestige.stages.cluster.Cluster.on_gpu", False)


def values(summary, model):
    return {key: estimate["value"] for key, estimate in summary["models"][model]["metrics"].items()}


def samples_of(summary):
    import pyarrow.parquet as pq

    return pq.read_table(f"{summary['path']}/samples").to_pylist()


def steps_of(summary):
    return {step["name"]: step for step in summary["steps"]}
