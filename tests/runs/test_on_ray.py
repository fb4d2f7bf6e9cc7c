"""Ray Train and Ray Data themselves, on one private cluster."""

import json
import os
import re
from pathlib import Path

import pytest
import ray
from mlflow import MlflowClient
from ray.tune import ExperimentAnalysis

import tiny
import vestige
from manual import save_examples
from outcomes import losses_of, samples_of, steps_of, values
from vestige.runtime.on_ray.cluster import Cluster
from vestige.runtime.on_ray.private_ray import private_ray

OWN_CODE = """
import os, signal, time
from dataclasses import dataclass
from pathlib import Path

from vestige import Benchmark, Generate, Item, Probe
from vestige_methods.npo import NPO


@dataclass(kw_only=True)
class Mortal(NPO):
    marker: str

    def after_step(self, retain, epoch):
        if epoch == 2 and not Path(self.marker).exists():
            Path(self.marker).touch()
            time.sleep(3600)


class Renamed(NPO):
    pass

def echo(question, deadly, marker):
    reply = yield Generate([{"role": "user", "content": question}], 8)
    if deadly and not Path(marker).exists():
        Path(marker).touch()
        time.sleep(3600)
    if deadly:
        os.kill(os.getpid(), signal.SIGKILL)
    return {"text": reply.text}


class Deadly(Benchmark):
    def items(self, data):
        for n, row in enumerate(data.rows("forget")):
            yield Item(row, "forget", {"echo": Probe(echo, {"question": row.question, "deadly": n == 5, "marker": __file__ + ".hung"})})

    def score(self, item, records, data):
        return {"prediction": records["echo"]["text"], "length": len(records["echo"]["text"])}
"""
NPO = {"method": "npo", "epochs": 4, "lr": 1e-3, "batch_size": 8}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with private_ray():
        yield


@pytest.fixture
def job(taught, store, own_modules):
    Path("own_code.py").write_text(OWN_CODE)
    return {"model": taught, "data": tiny.COHORT, "benchmarks": []}


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_two_workers_survive_a_hang_and_two_replicas_answer_every_row(job, taught, monkeypatch):
    from ray.data import DataContext

    # Stands for Ray's 30 minutes, which a slow chunk must outlast.
    monkeypatch.setattr(DataContext.get_current(), "execution_no_progress_timeout_s", 1)
    unlearn = NPO | {"method": "own_code:Mortal", "marker": str(Path("died").absolute()), "checkpoint_steps": 3}
    resources = {"train_workers": 2, "replicas": 2, "strategy": "fsdp", "hang_seconds": 12}
    summary = vestige.run(
        job | {"unlearn": unlearn, "resources": resources, "benchmarks": {"qa": {"max_new_tokens": 16}}}
    )
    folder = summary["models"]["unlearned"]["path"]
    manifest = json.loads(Path(folder, "vestige.json").read_text())
    assert (manifest["resumed_from"], manifest["layout"]) == (3, "2 × fsdp")
    alone = tiny.train_here(tiny.task_for(taught, **NPO), "alone")
    assert [point["loss"] for point in manifest["curve"]] == pytest.approx(
        [point["loss"] for point in alone.curve], rel=1e-3
    )
    tiny.assert_same_update(taught, "alone", folder)
    assert len(samples_of(summary)) == 128
    assert values(summary, "original")["qa/retain/fact_recall"] >= 0.9
    assert not steps_of(summary)["unlearn"]["cached"]


def test_a_users_code_gives_the_same_on_ray_and_in_the_driver(job, new_store):
    save_examples()
    job |= {
        "finetune": {"max_steps": 2},
        "unlearn": NPO | {"method": "cappedascent:CappedAscent"},
        "benchmarks": {
            "qa": {"max_new_tokens": 12, "limit": 6},
            "insist": {"use": "insistence:Insistence", "limit": 2},
        },
        "audit": {"channels": ["direct", "pleading:Pleading"], "max_new_tokens": 12, "retain_limit": 6},
    }
    on_ray = vestige.run(job)
    alone = vestige.run(job | {"store": str(new_store())}, local=True)
    assert not any(step["cached"] for step in alone["steps"])
    for name in ("original", "unlearned"):
        assert values(on_ray, name) == pytest.approx(values(alone, name), abs=1e-4)
    curves = [losses_of(each["mlflow"]["uri"], each["mlflow"]["run_id"]) for each in (on_ray, alone)]
    assert len(curves[0]) == 8 and curves[0] == pytest.approx(curves[1], rel=1e-3)
    assert on_ray["audit"]["channels"] == alone["audit"]["channels"]
    assert all(step["cached"] for step in vestige.run(job, local=True)["steps"])


@pytest.mark.parametrize("key", ["train_workers", "replicas"])
def test_more_workers_than_the_cluster_can_have_stop_the_job_before_any_training(job, store, key):
    with pytest.raises(vestige.InputError, match=f"{key} is 999, but the cluster can never have"):
        vestige.run(job | {"unlearn": NPO, "resources": {key: 999}})
    assert not list(store.glob("models/*"))


def test_a_row_that_hangs_or_kills_its_actor_is_set_aside(job):
    summary = vestige.run(job | {"benchmarks": {"own": {"use": "own_code:Deadly"}}, "resources": {"hang_seconds": 8}})
    assert Path("own_code.py.hung").exists()
    assert [row["status"] for row in samples_of(summary)] == ["ok"] * 5 + ["crashed"] + ["ok"] * 6
    assert summary["models"]["original"]["metrics"]["own/forget/length"]["n"] == 11


def test_trials_share_two_cpus_on_tune_and_a_loss_that_is_not_finite_stops_one(job, capsys):
    sweep = {
        "cases": [
            {"unlearn.lr": 1e-4, "unlearn.method": "own_code:Renamed"},
            {"unlearn.method": "ga", "unlearn.lr": 1e30},
        ]
    }
    summary = vestige.run(job | {"unlearn": NPO, "sweep": sweep})
    assert [trial["status"] for trial in summary["trials"]] == ["ok", "failed"]
    assert re.match(r"The \w+ is not finite at step 2", summary["trials"][1]["error"])
    assert capsys.readouterr().out == ""
    tiny.train_here(tiny.task_for(job["model"], **NPO | {"lr": 1e-4}), "alone")
    tiny.assert_same_update(job["model"], "alone", summary["trials"][0]["path"])


def test_asha_stops_weak_trials_and_the_experiment_opens_with_its_settings(job, store):
    rates = [1e-3, 1e-7, 2e-7]
    sweep = {"grid": {"unlearn.lr": rates}, "scheduler": "asha", "concurrency": 1, "max_utility_loss": 1}
    sweep["minimize"] = key = "qa/forget/probability"
    job |= {"unlearn": NPO | {"evaluate_every": 2}, "benchmarks": {"qa": {"max_new_tokens": 16, "limit": 6}}}
    summary = vestige.run(job | {"sweep": sweep})
    trials = summary["trials"]
    assert [(each["status"], each.get("stopped_at")) for each in trials] == [
        ("ok", None),
        ("stopped", 2),
        ("stopped", 2),
    ]
    table = ExperimentAnalysis(f"{summary['path']}/tune").dataframe().sort_values("config/unlearn.lr")
    by_rate = [trials[1], trials[2], trials[0]]
    assert list(table["config/unlearn.lr"]) == sorted(rates)
    assert list(table[key]) == pytest.approx([each["metrics"][key]["value"] for each in by_rate])
    client = MlflowClient(summary["mlflow"]["uri"])
    assert [client.get_run(each["run_id"]).info.status for each in trials] == ["FINISHED", "KILLED", "KILLED"]
    assert [len(losses_of(summary["mlflow"]["uri"], each["run_id"])) for each in trials] == [8, 2, 2]
    assert not list(store.glob("scratch/*/progress.json"))
    # Its pauses changed nothing.
    tiny.train_here(tiny.task_for(job["model"], **NPO), "alone")
    tiny.assert_same_update(job["model"], "alone", trials[0]["path"])
    again = vestige.run(job | {"sweep": sweep})["trials"]
    assert [(each["status"], each["cached"]) for each in again] == [(each["status"], True) for each in trials]


def test_a_search_on_tune_proposes_what_a_local_one_does(job):
    sweep = {"search": {"unlearn.lr": {"low": 1e-5, "high": 3e-3, "log": True}}, "budget": 6}
    job |= {"unlearn": NPO | {"epochs": 1}, "benchmarks": {"qa": {"max_new_tokens": 4, "limit": 2}}, "sweep": sweep}
    on_tune = vestige.run(job)
    configs = ExperimentAnalysis(f"{on_tune['path']}/tune").get_all_configs().values()
    assert sorted(each["unlearn.lr"] for each in configs) == sorted(
        t["params"]["unlearn.lr"] for t in on_tune["trials"]
    )
    here = vestige.run(job, local=True)["trials"]
    assert [each["params"] for each in here if each["cached"]] == [each["params"] for each in on_tune["trials"]]


def test_a_job_asks_the_autoscaler_for_its_gpus_and_waits_a_limited_time(monkeypatch):
    """Ray's fake autoscaler ends every Ray process of the machine, so here the nodes are only said to have come."""
    with pytest.raises(vestige.InputError, match="after 1 s the cluster has 0"), Cluster(2, 1) as cluster:
        cluster.capacity  # noqa: B018
    nodes = ray.nodes()

    def scaled():
        waiting = [each["bundles"] for each in ray.util.placement_group_table().values() if each["state"] == "PENDING"]
        if len(nodes) == 1:
            nodes.extend({"Alive": True, "Resources": {"CPU": 4, **each}} for own in waiting for each in own.values())
        return nodes

    monkeypatch.setattr(ray, "nodes", scaled)
    with Cluster(2, 30) as cluster:
        assert (cluster.on_gpu, cluster.capacity.most_workers) == (True, 2)
