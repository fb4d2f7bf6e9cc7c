"""Runs episodes in step with each other, for models that answer a whole batch of requests in one call."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from vestige.core.watchdog import beat
from vestige.inference.backends.running import Running
from vestige.inference.episodes import Outcome, Probe


def run_in_rounds(
    answer: Callable[[Sequence[Any]], Sequence[Any]], size: int, probes: Iterable[Probe]
) -> Iterator[tuple[Probe, Outcome]]:
    """`answer` gives a reply, or a `RowError`, for each request."""
    unstarted = iter(probes)
    while group := [Running(probe) for probe in islice(unstarted, size)]:
        replies: Iterator[Any] = iter([])
        while group:
            beat()
            for episode in group:
                episode.advance(list(islice(replies, len(episode.requests))))
            yield from ((episode.probe, episode.outcome) for episode in group if episode.outcome)
            group = [episode for episode in group if not episode.outcome]
            replies = iter(answer([request for episode in group for request in episode.requests]) if group else [])
