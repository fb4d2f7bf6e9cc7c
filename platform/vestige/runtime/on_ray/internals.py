"""The only private names of Ray's that we use. Both keep it on loopback, and pyproject.toml bounds its version."""

from collections.abc import Iterator
from contextlib import contextmanager

from vestige.core.environment import LOOPBACK, temporarily


@contextmanager
def on_loopback() -> Iterator[None]:
    """Ray would replace 127.0.0.1 with the machine's outside address."""
    with temporarily(LOOPBACK | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}):
        from ray._private import ray_constants

        # The variable above comes too late if the caller has imported Ray already.
        clusters_allowed, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
        try:
            yield
        finally:
            ray_constants.ENABLE_RAY_CLUSTER = clusters_allowed


def forbid_starting_by_itself() -> None:
    """A thread that outlives our Ray would start another with its next call, on the outside address."""
    from ray._private import auto_init_hook

    # RAY_ENABLE_AUTO_CONNECT is read once, as Ray is imported.
    auto_init_hook.enable_auto_connect = False
