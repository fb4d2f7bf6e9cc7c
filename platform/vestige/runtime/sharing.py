"""A worker must see what the driver wrote to the store."""

import socket

from vestige.core.errors import require
from vestige.store.paths import StorePath

SHARING_ADVICE = (
    "Put the store, and models in folders, on a disk that every node mounts at the same path, or use s3://…."
)


def require_shared(marker: StorePath) -> None:
    """In a worker, whose node may have joined after the start."""
    require(marker.exists(), f"The node {socket.gethostname()} does not see {marker}. {SHARING_ADVICE}")
