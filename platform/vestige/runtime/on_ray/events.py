"""How the driver and the workers reach each other: events go up, and orders come down."""

import asyncio
import pickle
from collections.abc import Callable
from queue import Empty
from typing import Any, cast

from vestige.core.errors import DISK_FULL, InputError, RunError, is_disk_full


class _Mailbox:
    """It holds only bytes, or its process would import torch to pass them on."""

    def __init__(self) -> None:
        self._events: asyncio.Queue[bytes] = asyncio.Queue()
        self._orders: dict[str, tuple[int, bytes]] = {}
        self._changed = asyncio.Condition()

    async def put(self, event: bytes, settles: str | None) -> None:
        # An empty order dismisses the crew, and stands.
        if settles and self._orders[settles][1]:
            del self._orders[settles]
        self._events.put_nowait(event)

    async def get(self, seconds: float) -> bytes | None:
        try:
            return await asyncio.wait_for(self._events.get(), seconds)
        except TimeoutError:
            return None

    async def order(self, crew: str, number: int, work: bytes) -> None:
        async with self._changed:
            self._orders[crew] = number, work
            self._changed.notify_all()

    async def next_order(self, crew: str, after: int) -> tuple[int, bytes]:
        async with self._changed:
            await self._changed.wait_for(lambda: crew in self._orders and self._orders[crew][0] > after)
            return self._orders[crew]


class Events:
    """A mailbox beside the driver, so that it outlives any other node."""

    def __init__(self) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # Ray ignores a soft affinity for an actor without CPUs, and picks a node at random.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._mailbox = ray.remote(num_cpus=0, scheduling_strategy=here)(_Mailbox).remote()

    def put(self, event: Any, settles: str | None = None) -> None:
        """With the name of a crew, it also takes back that crew's order, so that no restarted worker does it again."""
        _wait(self._mailbox.put.remote(pickle.dumps(event), settles))

    def get(self, seconds: float) -> Any:
        """Raises `queue.Empty` if none comes."""
        if (event := _wait(self._mailbox.get.remote(seconds))) is None:
            raise Empty
        return pickle.loads(event)

    def order(self, crew: str, number: int, work: bytes) -> None:
        """It takes the place of the crew's last order. Numbers rise from 1."""
        _wait(self._mailbox.order.remote(crew, number, work))

    def next_order(self, crew: str, after: int) -> tuple[int, bytes]:
        return cast(tuple[int, bytes], _wait(self._mailbox.next_order.remote(crew, after)))

    def close(self) -> None:
        import ray

        ray.kill(self._mailbox)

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


def _wait(reference: Any) -> Any:
    import ray

    return ray.get(reference)
