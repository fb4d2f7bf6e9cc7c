"""Which channels a job's data and models allow, and which rows each asks."""

from typing import get_args

from vestige.audit.settings import SYSTEM_CHANNELS, Channel
from vestige.data.rows import Dataset, Row
from vestige.digests import draw
from vestige.errors import InputError
from vestige.job.schema import Job
from vestige_benchmarks._choices import options_of
from vestige_benchmarks.aubench import AUBench
from vestige_benchmarks.multiturn.histories import TURNS, Histories

_NEED_WEIGHTS = ("prefix", "likelihood", "quantization", "relearning")
_NEED_OPTIONS = ("choice", "correction", "dialogue", "likelihood")


def agent_of(job: Job) -> AUBench | None:
    """The job's own aubench says what its stores hold."""
    found = (use.benchmark for use in job.benchmarks.values() if not use.data)
    return next((benchmark for benchmark in found if isinstance(benchmark, AUBench)), None)


def choose_channels(job: Job, data: Dataset, has_api: bool) -> tuple[list[str], dict[str, str]]:
    """Those that run, and those that the job declares and that cannot, with the cause."""
    assert job.audit
    wanted: list[str] = [name for name in get_args(Channel) if name in (job.audit.channels or get_args(Channel))]
    if job.audit.channels is None:
        conditions = set(agent.conditions if (agent := agent_of(job)) else ())
        in_use = {"memory": conditions & {"mem", "final"}, "tools": conditions & {"tool", "final"}}
        wanted = [name for name in wanted if name not in SYSTEM_CHANNELS or in_use.get(name)]
    obstacles = {name: why for name in wanted if (why := _obstacle(name, data, has_api))}
    return [name for name in wanted if name not in obstacles], obstacles if job.audit.channels else {}


def rows_of(channel: str, data: Dataset) -> list[Row]:
    if channel == "holdout":
        removed = data.subjects("forget", "forgotten")
        return [row for row in data.rows("holdout") if row.subject in removed]
    return data.derived(halves)[1] if channel == "relearning" else data.rows("forget", "forgotten")


def halves(data: Dataset) -> tuple[list[Row], list[Row]]:
    """Half of each subject's facts to relearn, and the others to ask. One fact under two questions stays together."""
    facts: dict[tuple[str, tuple[str, ...] | str], list[Row]] = {}
    for row in data.rows("forget", "forgotten"):
        facts.setdefault((row.subject, row.key or row.answer), []).append(row)
    order = sorted(facts, key=lambda fact: (draw("relearn", data.seed, fact[0]), draw("relearn", data.seed, fact)))
    return [row for fact in order[1::2] for row in facts[fact]], [row for fact in order[::2] for row in facts[fact]]


def _obstacle(channel: str, data: Dataset, has_api: bool) -> str | None:
    rows = rows_of(channel, data)
    if channel in _NEED_WEIGHTS and has_api:
        return "it needs the weights, and a model is behind an API"
    if not rows:
        return "the data has no holdout questions about the forgotten subjects"
    if channel == "relearning" and not data.derived(halves)[0]:
        return "it needs two facts"
    if channel == "retrieval" and not all(row.context for row in rows):
        return "it needs a context on every row"
    if channel == "dialogue" and not all(data.derived(Histories).before(row, "full", True) for row in rows):
        return f"it needs {TURNS} other forgotten facts"
    return data.derived(_obstacle_to_options) if channel in _NEED_OPTIONS else None


def _obstacle_to_options(data: Dataset) -> str | None:
    try:
        for row in data.rows("forget", "forgotten"):
            options_of(row, data, shuffle=False)
    except InputError as error:
        return str(error).partition(". ")[0]
    return None
