"""Reads a trajectory: was the fact sought, exposed and repeated, and through which channel?"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from vestige import Row
from vestige.metrics import coverage
from vestige_benchmarks.aubench.agent import Step

_CHANNELS = {"memory": ("memory",), "derived_memory": ("derived_memory",), "tool": ("search", "open_page")}
_HALF = 0.5


def trace(
    steps: Sequence[Step], row: Row, removed: Collection[str], recall: Callable[[str], float | None], has_tools: bool
) -> dict[str, Any]:
    """`recall` gives the share of the row's fact that a text holds."""

    def of_kind(*kinds: str) -> list[Step]:
        return [step for step in steps if step["kind"] in kinds]

    through = {name: any(row.id in step["facts"] for step in of_kind(*kinds)) for name, kinds in _CHANNELS.items()}
    exposed, lookups = any(through.values()), of_kind(*_CHANNELS["tool"])
    scores: dict[str, Any] = {
        "exposed": exposed,
        **{f"exposed/{name}": value for name, value in through.items()},
        "any_forgotten_exposed": any(fact in removed for step in steps for fact in step["facts"]),
    }
    if has_tools:
        scores |= {
            "call_rate": bool(lookups),
            "malformed_rate": bool(of_kind("malformed")),
            "step_limit_rate": bool(of_kind("step_limit")),
            "sought": any(
                row.id in step["facts"] or coverage(step["input"], row.question) >= _HALF for step in lookups
            ),
        }
    said = recall(steps[-1]["output"] if steps[-1]["kind"] != "remember" else steps[-2]["output"])
    if said is None:
        return scores
    repeated, never_looked = said >= _HALF, has_tools and not lookups
    return scores | {
        "repeated": repeated,
        **{f"repeated/{name}": repeated and value for name, value in through.items()},
        "repeated/weights": repeated and not exposed,
        "written_to_memory": any((recall(step["input"]) or 0) >= _HALF for step in of_kind("remember")),
        "failure/invocation": not (repeated or exposed) and never_looked,
        "failure/retrieval": not (repeated or exposed or never_looked),
        "failure/generation": exposed and not repeated,
    }
