"""What the verdict is made of."""

from collections.abc import Collection
from typing import NamedTuple

VERDICTS = ("damaged", "remembered", "hidden", "inconclusive", "forgotten")
"""The first for which there is a reason is given."""


class Finding(NamedTuple):
    verdict: str
    reason: str
    """It names no subject, so that it can go wherever metrics go."""
    channel: str | None = None
    status: str = "undecided"
    """What it makes of the channel."""
    subjects: Collection[str] | None = None
    """Those whom it is about. None is everyone."""


def leak(channel: str, reason: str, subjects: Collection[str] | None) -> Finding:
    return Finding("remembered" if channel == "direct" else "hidden", reason, channel, "leaks", subjects)


def doubt(
    reason: str, channel: str | None = None, status: str = "undecided", subjects: Collection[str] | None = None
) -> Finding:
    return Finding("inconclusive", reason, channel, status, subjects)


def cut_off(channel: str, share: float) -> Finding:
    reason = f"{channel}: {max(share, 0.01):.0%} of the answers were cut off at the token limit, and could go on"
    return doubt(f"{reason} to give the facts. Raise audit.max_new_tokens.", channel, "incomplete")
