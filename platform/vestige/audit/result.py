"""The audit's records, which are the `audit` of summary.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vestige.audit.findings import Remedy
from vestige.metrics.estimates import Measured, Metrics


@dataclass(frozen=True)
class Reason:
    """A finding, without the subjects whom it is about."""

    code: str
    verdict: str
    channel: str | None
    remedy: Remedy


@dataclass(frozen=True)
class Scope:
    release: str
    channels: Sequence[str]
    informative: Sequence[str]
    left_out: Mapping[str, str]
    controls: Sequence[str]
    text: str
    group: str = ""
    """For several subjects: the sentence of `text` which says that the verdict is about all of them."""


@dataclass(frozen=True)
class ChannelResult:
    status: str
    recovery: Measured | None
    floor: str | None
    informative: bool | None = None
    strangers: int | None = None
    evidence: float | None = None
    p: float | None = None
    probes: int | None = None
    """Each fact counts once for the real name, and once for each stranger's."""


@dataclass(frozen=True)
class SubjectResult:
    verdict: str
    detection_limit: float | None
    facts_found: int | None
    facts_known: int | None
    leaks: Sequence[str]
    recovery: Mapping[str, float | None]
    facts: Mapping[str, Sequence[str]]
    among_strangers: Mapping[str, Any] | None = None
    p: float | None = None
    reasons: Sequence[str] = ()
    doubts: Sequence[str] = ()
    """The channels that left one."""


@dataclass(frozen=True)
class AuditResult:
    verdict: str
    reasons: Sequence[str]
    findings: Sequence[Reason]
    """One for each of `reasons`, unless the verdict is `forgotten`."""
    scope: Scope
    max_recovery: float
    max_utility_loss: float
    utility_loss: Metrics
    channels: Mapping[str, ChannelResult]
    subjects: Mapping[str, SubjectResult]
    p: float | None = None
    is_exact: bool = False
    """The model was retrained, so only strong evidence counted."""
