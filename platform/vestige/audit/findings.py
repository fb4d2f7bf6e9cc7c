"""What the verdict is made of."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from vestige.audit.channel import DIRECT

VERDICTS = ("damaged", "remembered", "hidden", "inconclusive", "forgotten")
"""The first for which there is a reason is given."""

Remedy = Literal[
    "check_original",
    "longer_answers",
    "longer_relearning",
    "more_retained_facts",
    "mend_the_job",
    "purge_the_store",
    "take_more_rows",
    "another_base",
    "give_all_the_data",
    "unlearn_less",
    "unlearn_more",
]
REMEDIES: dict[str, Remedy] = {
    "leak": "unlearn_more",
    "store_leak": "purge_the_store",
    "possible_leak": "unlearn_more",
    "missed_row": "take_more_rows",
    "base_knew": "another_base",
    "missing_data": "give_all_the_data",
    "failed_quick_audit": "unlearn_more",
    "damage": "unlearn_less",
    "possible_damage": "more_retained_facts",
    "damage_unmeasured": "mend_the_job",
    "unknown_to_original": "check_original",
    "no_original": "mend_the_job",
    "cut_off": "longer_answers",
    "weak_relearning": "longer_relearning",
    "failed_control": "mend_the_job",
    "failed_rows": "mend_the_job",
    "channel_not_run": "mend_the_job",
    "too_few_channels": "mend_the_job",
    "store_not_purged": "purge_the_store",
}
"""What would settle a finding, by its code."""


@dataclass(frozen=True)
class Finding:
    code: str
    verdict: str
    reason: str
    """It names no subject, so that it can go wherever metrics go."""
    channel: str | None = None
    status: str = "undecided"
    """What it makes of the channel."""
    subjects: Collection[str] | None = None
    """Those whose own verdict it decides. None is everyone."""
    is_for_all: bool = True
    """It decides the verdict for all too. What luck gives to someone in a large group does not."""

    @property
    def remedy(self) -> Remedy:
        return REMEDIES[self.code]


def leak(channel: str, reason: str, subjects: Collection[str] | None, code: str = "leak") -> Finding:
    return Finding(code, "remembered" if channel == DIRECT else "hidden", reason, channel, "leaks", subjects)


def damage(reason: str) -> Finding:
    return Finding("damage", "damaged", reason)


def doubt(
    code: str,
    reason: str,
    channel: str | None = None,
    status: str = "undecided",
    subjects: Collection[str] | None = None,
) -> Finding:
    return Finding(code, "inconclusive", reason, channel, status, subjects)
