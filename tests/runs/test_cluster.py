"""What the driver keeps beside it, and what it leaves behind."""

import subprocess
import sys
from concurrent.futures import Future
from threading import Event

import pytest

from processes import further_node, local_cluster
from vestige.stages.cluster import Cluster

# Placed at random, all ten would be beside the driver once in a thousand times.
WHERE_QUEUES_ARE = """
import ray
from ray._private.state import actors
from vestige.stages.events import Events

ray.init()
queues = [Events() for _ in range(10)]
for queue in queues:
    queue.put(None)
here = ray.get_runtime_context().get_node_id()
print(len(ray.nodes()), "nodes,", sum(actor["Address"]["NodeID"] == here for actor in actors().values()), "here")
"""


def test_the_event_queue_is_on_the_drivers_node(tmp_path):
    with local_cluster("--num-cpus", 1) as cluster, further_node(cluster, tmp_path / "home"):
        joined = cluster | {"RAY_ADDRESS": cluster["HEAD"], "RAY_AUTH_MODE": "token"}
        done = subprocess.run([sys.executable, "-c", WHERE_QUEUES_ARE], env=joined, capture_output=True, text=True)
    assert "2 nodes, 10 here" in done.stdout, done.stdout + done.stderr


def test_work_left_behind_by_ctrl_c_starts_no_other_ray(monkeypatch):
    import ray

    monkeypatch.setattr("ray._private.auto_init_hook.enable_auto_connect", True)
    has_ended, outcome, starts = Event(), Future(), []

    def work():
        cluster.events.put("started")
        has_ended.wait(60)
        try:
            outcome.set_result(ray.put(1))
        except Exception as error:
            outcome.set_exception(error)

    def press_ctrl_c(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Cluster() as cluster:
        cluster.watch(work, press_ctrl_c)
    monkeypatch.setattr(ray, "init", lambda: starts.append("with Ray's defaults"))
    has_ended.set()
    assert isinstance(outcome.exception(60), ray.exceptions.RaySystemError)
    assert starts == []
