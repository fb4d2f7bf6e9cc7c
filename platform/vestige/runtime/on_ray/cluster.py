"""The Ray cluster of a run: the one that it was submitted to, or a private one, started when there is work."""

import os
import platform
import re
import socket
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cached_property
from queue import Empty
from threading import Thread
from typing import Any, TypeVar

from vestige.core.console import say
from vestige.core.errors import InputError, first_line, require
from vestige.runtime.capacity import Capacity
from vestige.runtime.devices import has_local_gpu
from vestige.runtime.on_ray.events import Events
from vestige.runtime.on_ray.loopback import is_on_loopback_alone, on_loopback
from vestige.runtime.on_ray.private_ray import private_ray
from vestige.runtime.on_ray.quiet import init_quietly

T = TypeVar("T")
_WAIT_SECONDS = 1200


class Cluster(ExitStack):
    is_private = False
    """This run started it, and ends it."""

    def __init__(self, gpus: int | None = None, wait_seconds: int | None = None) -> None:
        super().__init__()
        self._gpus, self._wait_seconds = gpus or 0, wait_seconds or _WAIT_SECONDS

    @cached_property
    def on_gpu(self) -> bool:
        """Known without starting a private Ray, so that a run with nothing to do starts none."""
        return (bool(self._gpus) or self.capacity.on_gpu) if self._is_given() else has_local_gpu()

    @cached_property
    def capacity(self) -> Capacity:
        self._connect()
        if (present := _alive().gpus) < self._gpus:
            require(not self.is_private, f"resources.gpus is {self._gpus}, and this machine has {present}.")
            self._wait_for_gpus()
        return _alive()

    def _wait_for_gpus(self) -> None:
        """Ray does not say how far a cluster can grow. An autoscaler starts nodes for whatever is waiting."""
        from ray.util import placement_group, remove_placement_group

        say(f"Waiting up to {self._wait_seconds} s for {self._gpus} GPUs.")
        demand, end = placement_group([{"GPU": 1}] * self._gpus), time.monotonic() + self._wait_seconds
        try:
            while (present := _alive().gpus) < self._gpus:
                require(
                    time.monotonic() < end,
                    f"resources.gpus is {self._gpus}, and after {self._wait_seconds} s the cluster has {present}. "
                    "Check its autoscaler, or raise resources.wait_seconds.",
                )
                time.sleep(0.5)
        finally:
            remove_placement_group(demand)

    @cached_property
    def events(self) -> Events:
        self.capacity  # noqa: B018
        events = Events()
        self.callback(events.close)
        return events

    def start(self, work: Callable[[], T]) -> Future[T]:
        """Runs `work` in a thread. In the main one, Ray Train would take Ctrl-C."""
        result: Future[T] = Future()

        def call() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)
            # Wakes `events_of`. After Ctrl-C the mailbox is gone, and nothing waits.
            with suppress(Exception):
                events.put(None)

        events = self.events
        Thread(target=call, daemon=True).start()
        self.callback(_abandon, result)
        return result

    def events_of(self, work: Future[Any]) -> Iterator[Any]:
        """What the workers report until the work has ended."""
        while True:
            has_ended = work.done()
            try:
                event = self.events.get(0.01 if has_ended else 5)
            except Empty:
                if has_ended:
                    return
                continue
            if event is not None:
                yield event

    def watch(self, work: Callable[[], T], on_event: Callable[[Any], None]) -> T:
        started = self.start(work)
        for event in self.events_of(started):
            on_event(event)
        return started.result()

    def _is_given(self) -> bool:
        address = os.environ.get("RAY_ADDRESS", "local") or "local"
        return address != "local" or ("ray" in sys.modules and sys.modules["ray"].is_initialized())

    def _connect(self) -> None:
        if not self._is_given():
            say("Starting a private Ray on this machine.")
            # CUDA does not survive a fork, and a library may start it as it is imported.
            self.enter_context(private_ray(forks_workers=platform.libc_ver()[0] == "glibc" and not self.on_gpu))
            self.is_private = True
        elif is_on_loopback_alone(os.environ.get("RAY_ADDRESS", "")):
            self.enter_context(on_loopback())
        import ray

        if not ray.is_initialized():
            address = os.environ["RAY_ADDRESS"]
            try:
                _require_listener(address)
                init_quietly()
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise InputError(
                    f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {first_line(error)}"
                ) from error
            self.callback(ray.shutdown)


def _require_listener(address: str) -> None:
    """Where nothing listens, Ray goes on trying for over ten minutes."""
    if match := re.fullmatch(r"\[?([^/\]]+)]?:(\d{1,5})", address):
        socket.create_connection((match[1], int(match[2])), timeout=30).close()


def _abandon(work: Future[Any]) -> None:
    """Abandoned threads outlive our Ray. Their next call would start another, on the outside address."""
    from ray._private import auto_init_hook

    # RAY_ENABLE_AUTO_CONNECT is read once, as Ray is imported.
    if not work.done():
        auto_init_hook.enable_auto_connect = False


def _alive() -> Capacity:
    import ray

    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = [(node.get("CPU", 0.0), int(node.get("GPU", 0))) for node in resources]
    return Capacity(nodes, sum(gpus for _, gpus in nodes) or sum(cpus >= 1 for cpus, _ in nodes))
