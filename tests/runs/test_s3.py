"""A store on a real S3 server, alone and under a cluster of two nodes."""

import json
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tiny
from outcomes import samples_of, values
from processes import family_of, further_node, kill_all, local_cluster, s3_server, submit, wait_for
from vestige import InputError, run
from vestige.inference.rollouts import parts_in, read_part
from vestige.store.locks import locked
from vestige.store.paths import StorePath

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS's weed on the PATH")
NPO = {"method": "npo", "epochs": 2, "lr": 1e-3, "batch_size": 8, "checkpoint_steps": 2}
SLOW = """
import time
import ray
from pathlib import Path
from vestige import Benchmark, Generate, Item, Probe

def linger(question, folder):
    reply = yield Generate([{"role": "user", "content": question}], 8)
    if ray.is_initialized():
        Path(folder, ray.get_runtime_context().get_node_id()).touch()
        time.sleep(0.1)
    return {"text": reply.text}

class Slow(Benchmark):
    def items(self, data):
        for row in data.rows():
            yield Item(row, "all", {"said": Probe(linger, {"question": row.question, "folder": FOLDER})})

    def score(self, item, records, data):
        return {"prediction": records["said"]["text"]}
"""
# Placed at random, all ten would be beside the driver once in a thousand times.
WHERE_QUEUES_ARE = """
import ray
from ray._private.state import actors
from vestige.runtime.on_ray.cluster import Cluster
from vestige.runtime.on_ray.events import Events

with Cluster() as cluster:
    queues = [cluster.events, *(Events() for _ in range(9))]
    for queue in queues:
        queue.put(None)
    here = ray.get_runtime_context().get_node_id()
    print(len(ray.nodes()), "nodes,", sum(actor["Address"]["NodeID"] == here for actor in actors().values()), "here")
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3") / "data") as variables:
        yield variables


def variables_for(server, home):
    from huggingface_hub.constants import HF_HOME

    return server | {"XDG_CACHE_HOME": str(home / "cache"), "HF_HOME": HF_HOME}


@pytest.fixture(autouse=True)
def client(server, monkeypatch, tmp_path):
    for name, value in variables_for(server, tmp_path).items():
        monkeypatch.setenv(name, value)


def test_another_machine_finds_everything_stored_and_can_purge_it(run_here, taught, cli, monkeypatch, tmp_path):
    job = {"model": taught, "data": tiny.COHORT, "finetune": {"max_steps": 1}, "unlearn": NPO | {"lora": {"r": 2}}}
    expected, first = run_here(job), run_here(job, ["store=s3://bucket/one"])
    assert values(first, "unlearned") == values(expected, "unlearned")
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    second = run_here(job, ["store=s3://bucket/one"])
    assert all(step["cached"] for step in second["steps"]) and values(second, "unlearned") == values(first, "unlearned")
    assert cli("export", second["path"], "--to", "merged")[0] == 0
    status, output, errors = cli("store", "purge", "--store", "s3://bucket/one", "--subjects", "p0001", "--json")
    assert status == 0, errors
    report = json.loads(output)
    assert report["removed"]["stored answers"] == 32 and len(report["checkpoints"]) == 2


def test_a_wrong_key_is_a_clear_error(run_here, taught, monkeypatch, server):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server["AWS_ENDPOINT_URL"] + "/")
    with pytest.raises(InputError, match="Cannot use the store") as caught:
        run_here({"model": taught, "data": tiny.COHORT, "store": "s3://bucket/two"})
    assert "wrong-secret" not in str(caught.value)


def test_one_job_at_a_time_holds_a_lease():
    inside = threading.Lock()

    def hold(_):
        with locked(StorePath("s3://bucket/lease")):
            is_alone = inside.acquire(blocking=False)
            time.sleep(0.2)
            inside.release()
            return is_alone

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(hold, range(3)))


@pytest.fixture(scope="module")
def two_nodes(server, tmp_path_factory):
    """The environment that reaches them, and the second one's process."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables_for(server, tmp_path_factory.mktemp("head")).items():
            patch.setenv(name, value)
        with (
            local_cluster("--num-cpus", 1) as cluster,
            further_node(cluster, tmp_path_factory.mktemp("node") / "home") as node,
        ):
            yield cluster, node


def test_a_driver_joins_a_loopback_cluster_and_keeps_its_queue_on_its_own_node(two_nodes):
    joined = two_nodes[0] | {"RAY_ADDRESS": two_nodes[0]["HEAD"], "RAY_AUTH_MODE": "token"}
    joined.pop("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", None)
    command = [sys.executable, "-c", WHERE_QUEUES_ARE]
    done = subprocess.run(command, env=joined, capture_output=True, text=True, timeout=180)
    assert "2 nodes, 10 here" in done.stdout, done.stdout + done.stderr


def test_two_nodes_train_and_evaluate_and_one_is_killed(two_nodes, taught, tmp_path):
    cluster, node = two_nodes
    (tmp_path / "nodes").mkdir()
    Path("slow.py").write_text(f"FOLDER = {str(tmp_path / 'nodes')!r}\n{SLOW}")
    job = {
        "model": taught,
        "data": tiny.COHORT | {"patients": 12},
        "unlearn": NPO,
        "benchmarks": {"slow": {"use": "slow:Slow"}},
    }
    Path("job.json").write_text(json.dumps(job | {"resources": {"train_workers": 2, "replicas": 2}}))
    words = ["run", tmp_path / "job.json", "store=s3://bucket/three", "--out", tmp_path / "out"]
    with ThreadPoolExecutor() as pool:
        submitted = pool.submit(submit, cluster, *words)
        wait_for(lambda: submitted.done() or len(list((tmp_path / "nodes").iterdir())) == 2, 400)
        was_running = not submitted.done()
        kill_all(family_of(node))
        assert submitted.result() and was_running
    summary = json.loads(Path("out/summary.json").read_text())
    checkpoint = summary["models"]["unlearned"]["path"]
    assert json.loads(Path(checkpoint, "vestige.json").read_text())["layout"] == "2 × ddp"
    for folder in StorePath("s3://bucket/three/rollouts").entries():
        keys = [key for part in parts_in(folder.place) for key in read_part(part)["key"].to_pylist()]
        assert len(keys) == len(set(keys)) == 96
    alone = run(job, local=True)
    tiny.assert_same_update(taught, alone["models"]["unlearned"]["path"], checkpoint)
    assert samples_of(summary) == samples_of(alone)
