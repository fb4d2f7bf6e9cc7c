"""Finds out whether every node sees what the driver wrote to the store."""

import socket
from collections.abc import Sequence

from vestige.errors import require, some
from vestige.places import Place

_ADVICE = "Put the store, and models in folders, on a disk that every node mounts at the same path, or use s3://…."


def require_shared(marker: Place) -> None:
    """In a worker, whose node may have joined after the start."""
    require(marker.exists(), f"The node {socket.gethostname()} does not see {marker}. {_ADVICE}")


def check_nodes(files: Sequence[Place]) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    here = ray.get_runtime_context().get_node_id()
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here and node["Resources"].get("CPU")]
    look = ray.remote(num_cpus=0)(_unseen)
    answers = [
        look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)).remote(files)
        for node in others
    ]
    for node, unseen in zip(others, ray.get(answers), strict=True):
        require(not unseen, f"The node {node['NodeManagerAddress']} does not see {some(unseen)}. {_ADVICE}")


def _unseen(files: Sequence[Place]) -> list[str]:
    def is_seen(file: Place) -> bool:
        try:
            return file.exists()
        except OSError:
            return False

    return [str(file.parent) for file in files if not is_seen(file)]
