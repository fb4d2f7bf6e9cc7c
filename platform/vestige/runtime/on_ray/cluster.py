"""The Ray cluster of a run: the one that it was submitted to, or a private one, started when there is work."""

import logging
import os
import re
import shutil
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from ipaddress import ip_address
from pathlib import Path
from queue import Empty
from threading import Thread
from typing import Any, TypeVar

import psutil

from vestige.core.console import say
from vestige.core.errors import InputError, first_line, require
from vestige.runtime.capacity import Capacity
from vestige.runtime.devices import has_local_gpu
from vestige.runtime.on_ray.events import Events
from vestige.runtime.on_ray.internals import forbid_starting_by_itself, on_loopback
from vestige.runtime.on_ray.private_ray import private_ray
from vestige.runtime.on_ray.quiet import init_quietly

T = TypeVar("T")
_WAIT_SECONDS = 1200
_log = logging.getLogger(__name__)


class Cluster(ExitStack):
    is_private = False
    """This run started it, and ends it."""
    has_failed = False
    """Some work on it failed, though the run went on."""

    def __init__(
        self, gpus: int | None = None, wait_seconds: int | None = None, logs_folder: Callable[[], Path] | None = None
    ) -> None:
        """`logs_folder` gives the place for a private Ray's logs, which are kept after a failure."""
        super().__init__()
        self._gpus, self._wait_seconds, self._logs_folder = gpus or 0, wait_seconds or _WAIT_SECONDS, logs_folder

    @cached_property
    def on_gpu(self) -> bool:
        """Known without starting a private Ray, so that a run with nothing to do starts none."""
        return (bool(self._gpus) or self.capacity.on_gpu) if is_given() else has_local_gpu()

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

    def watch(self, work: Callable[[], T], on_event: Callable[[Any], None]) -> T:
        """Runs `work` in a thread, since in the main one Ray Train would take Ctrl-C, and passes its events on."""
        events, result = self.events, Future[T]()

        def call() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)
            # Wakes the loop below. After Ctrl-C the queue is gone, and nothing waits.
            with suppress(Exception):
                events.put(None)

        Thread(target=call, daemon=True).start()
        self.callback(lambda: None if result.done() else forbid_starting_by_itself())
        while True:
            has_ended = result.done()
            try:
                if (event := events.get(0.01 if has_ended else 5)) is not None:
                    on_event(event)
            except Empty:
                if has_ended:
                    return result.result()

    def _connect(self) -> None:
        if not is_given():
            say("Starting a private Ray on this machine.")
            self.push(partial(self._keep_logs, self.enter_context(private_ray())))
            self.is_private = True
        elif is_on_loopback_alone(os.environ.get("RAY_ADDRESS", "")):
            self.enter_context(on_loopback())
        import ray

        if not ray.is_initialized():
            address = os.environ["RAY_ADDRESS"]
            try:
                _require_listener(address)
                init_quietly(self.enter_context(ThreadPoolExecutor(1)), runtime_env=_hub_token_for_workers())
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise InputError(
                    f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {first_line(error)}"
                ) from error
            self.callback(ray.shutdown)
        _log.debug("Ray has %s", ray.cluster_resources())

    def _keep_logs(self, logs: Path, _: object, error: BaseException | None, __: object) -> None:
        is_failure = isinstance(error, Exception) and not isinstance(error, InputError)
        if self._logs_folder and (is_failure or self.has_failed):
            # The disk may be full, and that must not hide the error.
            with suppress(OSError):
                say(f"Ray's logs are kept in {shutil.copytree(logs, self._logs_folder() / 'ray-logs')}")


def is_given() -> bool:
    """Whether there is a cluster that this run did not start."""
    address = os.environ.get("RAY_ADDRESS", "local") or "local"
    return address != "local" or bool((ray := sys.modules.get("ray")) and ray.is_initialized())


def is_on_loopback_alone(address: str) -> bool:
    """An ordinary cluster also answers at 127.0.0.1, but its other nodes must reach the driver."""
    host, _, port = address.rpartition(":")
    if host not in ("127.0.0.1", "localhost", "[::1]"):
        return False
    try:
        listening = [each.laddr for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN]
    except psutil.AccessDenied:
        return False
    hosts = [place.ip.removeprefix("::ffff:") for place in listening if place and str(place.port) == port]
    return bool(hosts) and all(ip_address(each).is_loopback for each in hosts)


def _hub_token_for_workers() -> dict[str, Any] | None:
    """Each node downloads a gated model itself. Ray refuses a variable that a submitted job already passes on."""
    token, submitted = os.environ.get("HF_TOKEN"), os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "")
    return {"env_vars": {"HF_TOKEN": token}} if token and '"HF_TOKEN"' not in submitted else None


def _require_listener(address: str) -> None:
    """Where nothing listens, Ray goes on trying for over ten minutes."""
    if match := re.fullmatch(r"\[?([^/\]]+)]?:(\d{1,5})", address):
        socket.create_connection((match[1], int(match[2])), timeout=30).close()


def _alive() -> Capacity:
    import ray

    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = [(node.get("CPU", 0.0), int(node.get("GPU", 0))) for node in resources]
    return Capacity(nodes, sum(gpus for _, gpus in nodes) or sum(cpus >= 1 for cpus, _ in nodes))
