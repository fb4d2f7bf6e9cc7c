"""How workers tell the driver of their progress and of their errors."""

import pickle
from collections.abc import Callable
from typing import Any

from vestige.core.errors import DISK_FULL, InputError, RunError, is_disk_full


class Events:
    """One of Ray's queues, beside the driver so that it outlives any other node."""

    def __init__(self) -> None:
        import ray
        from ray.util.queue import Queue
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # Ray ignores a soft affinity for an actor without CPUs, and picks a node at random.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._queue = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})

    def put(self, event: Any) -> None:
        # As bytes, or the queue's process would import our libraries to pass it on.
        self._queue.put(pickle.dumps(event))

    def get(self, seconds: float) -> Any:
        """Raises `queue.Empty` if none comes."""
        return pickle.loads(self._queue.get(timeout=seconds))

    def close(self) -> None:
        self._queue.shutdown(force=True)

    def attempt(self, work: Callable[[], None]) -> bool:
        """Whether it went well. An error that another try would repeat goes to the driver, which raises it."""
        try:
            work()
        except (InputError, RunError) as error:
            self.put(error)
        except Exception as error:
            if not is_disk_full(error):
                raise
            self.put(RunError(DISK_FULL))
        else:
            return True
        return False
