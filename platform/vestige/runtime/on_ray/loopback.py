"""Keeps Ray on 127.0.0.1, which it would replace with the machine's outside address."""

from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import psutil

from vestige.core.environment import LOOPBACK, temporarily


@contextmanager
def on_loopback() -> Iterator[None]:
    with temporarily(LOOPBACK | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}):
        from ray._private import ray_constants

        # The variable above comes too late if the caller has imported Ray already.
        clusters_allowed, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
        try:
            yield
        finally:
            ray_constants.ENABLE_RAY_CLUSTER = clusters_allowed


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
