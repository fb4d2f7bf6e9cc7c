"""Feeds many live episodes to one backend, so that their requests share batches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

from vestige.core.errors import RowError
from vestige.core.watchdog import beat
from vestige.inference.backends.base import Backend, Completion, Scoring
from vestige.inference.backends.running import Running
from vestige.inference.backends.translation import read_reply, to_work
from vestige.inference.episodes import Outcome, Probe
from vestige.models.renderer import Renderer


@dataclass
class _Live:
    episode: Running
    turns: int = 0
    replies: list[Any] = field(default_factory=list)
    missing: int = 0


class Driver:
    def __init__(self, backend: Backend, renderer: Renderer) -> None:
        self.backend = backend
        self.renderer = renderer
        self._tickets = count()
        self._waiting: dict[int, tuple[_Live, int, Completion | Scoring]] = {}

    def run(self, probes: Iterable[Probe]) -> Iterator[tuple[Probe, Outcome]]:
        """Every probe's outcome, in the order in which they finish."""
        unstarted = iter(probes)
        live = 0
        while True:
            # More episodes than a batch holds, so that a place that comes free is filled at once.
            ready = [_Live(Running(probe)) for probe in islice(unstarted, 4 * self.backend.batch_size - live)]
            live += len(ready)
            if not live:
                return
            beat()
            for ticket, reply in self.backend.step() if self._waiting else []:
                entry, index, work = self._waiting.pop(ticket)
                entry.replies[index] = read_reply(entry.episode.requests[index], work, reply, self.renderer)
                entry.missing -= 1
                if not entry.missing:
                    ready.append(entry)
            for entry in ready:
                while not entry.missing and not entry.episode.outcome:
                    self._take_turn(entry)
                if entry.episode.outcome:
                    live -= 1
                    yield entry.episode.probe, entry.episode.outcome

    def _take_turn(self, entry: _Live) -> None:
        episode = entry.episode
        episode.advance(entry.replies)
        if episode.outcome:
            return
        entry.replies = [
            to_work(request, episode.probe, entry.turns > 0, self.renderer) for request in episode.requests
        ]
        if any(isinstance(work, RowError) for work in entry.replies):
            return
        for index, work in enumerate(entry.replies):
            if isinstance(work, Completion | Scoring):
                ticket = next(self._tickets)
                self._waiting[ticket] = entry, index, work
                self.backend.submit(ticket, work)
                entry.missing += 1
        entry.turns += bool(entry.missing)
