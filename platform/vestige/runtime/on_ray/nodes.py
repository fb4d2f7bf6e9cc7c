"""Looks at the nodes before any work: whether they see the store, and how much memory they have."""

from collections.abc import Callable, Sequence
from typing import Any

from vestige.core.errors import InputError, some
from vestige.runtime.devices import local_gpu_bytes, local_host_bytes
from vestige.runtime.sharing import SHARING_ADVICE
from vestige.store.paths import StorePath


def check_nodes(files: Sequence[StorePath]) -> None:
    for address, unseen in unseen_by_nodes(files).items():
        raise InputError(f"The node {address} does not see {some(unseen)}. {SHARING_ADVICE}")


def unseen_by_nodes(files: Sequence[StorePath]) -> dict[str, list[str]]:
    """The folders of the files that another node does not see, by its address."""
    import ray

    here = ray.get_runtime_context().get_node_id()
    others = [node for node in _nodes_with("CPU") if node["NodeID"] != here]
    found = zip(others, _on_each(others, _unseen, files), strict=True)
    return {node["NodeManagerAddress"]: unseen for node, unseen in found if unseen}


def smallest_gpu() -> int | None:
    return min(filter(None, _on_each(_nodes_with("GPU"), local_gpu_bytes)), default=None)


def largest_host() -> int:
    return int(max(_on_each(_nodes_with("CPU"), local_host_bytes), default=0))


def _nodes_with(resource: str) -> list[Any]:
    import ray

    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(resource)]


def _on_each(nodes: Sequence[Any], look: Callable[..., Any], *arguments: Any) -> list[Any]:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    task = ray.remote(num_cpus=0)(look)
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes)
    return list(ray.get([task.options(scheduling_strategy=place).remote(*arguments) for place in places]))


def _unseen(files: Sequence[StorePath]) -> list[str]:
    def is_seen(file: StorePath) -> bool:
        try:
            return file.exists()
        except OSError:
            return False

    return [str(file.parent) for file in files if not is_seen(file)]
