"""Names of `core` that a data set needs, and that `vestige.data` therefore offers."""

from vestige.core.locations import LocalPath, PathOrHubId, is_hub_id
from vestige.core.spelling import as_seen

__all__ = ["LocalPath", "PathOrHubId", "as_seen", "is_hub_id"]
