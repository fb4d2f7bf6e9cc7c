"""Finds out whether every node sees what the driver wrote to the store."""

from collections.abc import Sequence

from vestige.core.errors import require, some
from vestige.runtime.sharing import SHARING_ADVICE
from vestige.store.places import Place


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
        require(not unseen, f"The node {node['NodeManagerAddress']} does not see {some(unseen)}. {SHARING_ADVICE}")


def _unseen(files: Sequence[Place]) -> list[str]:
    def is_seen(file: Place) -> bool:
        try:
            return file.exists()
        except OSError:
            return False

    return [str(file.parent) for file in files if not is_seen(file)]
