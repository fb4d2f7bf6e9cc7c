"""Feeds many live episodes to one backend, so that their requests share batches."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

from vestige.backends.base import Backend, Completion, Reply, Scoring, not_finite
from vestige.episodes import Episode, Generate, Generation, Likelihood, Outcome, Probe, Request
from vestige.errors import RowError
from vestige.models.renderer import Renderer

TOO_LONG = "too_long"


@dataclass
class _Live:
    probe: Probe
    episode: Episode | None = None
    asked: Request | list[Request] | None = None
    work: list[Completion | Scoring] = field(default_factory=list)
    replies: dict[int, Reply] = field(default_factory=dict)

    @property
    def requests(self) -> list[Request]:
        return self.asked if isinstance(self.asked, list) else [self.asked] if self.asked else []


class Driver:
    def __init__(self, backend: Backend, renderer: Renderer) -> None:
        self.backend = backend
        self.renderer = renderer
        self._tickets = count()
        self._waiting: dict[int, tuple[_Live, int]] = {}

    def run(self, probes: Iterable[Probe]) -> Iterator[tuple[Probe, Outcome]]:
        """Every probe's outcome, in the order in which they finish."""
        unstarted = iter(probes)
        live = 0
        while True:
            # More episodes than a batch holds, so that a place that comes free is filled at once.
            ready = [_Live(probe) for probe in islice(unstarted, 4 * self.backend.batch_size - live)]
            live += len(ready)
            if not live:
                return
            for ticket, reply in self.backend.step() if self._waiting else []:
                entry, index = self._waiting.pop(ticket)
                entry.replies[index] = reply
                if len(entry.replies) == len(entry.work):
                    ready.append(entry)
            for entry in ready:
                if outcome := self._advance(entry):
                    live -= 1
                    yield entry.probe, outcome

    def _advance(self, entry: _Live) -> Outcome | None:
        """Runs the episode up to its next requests, and submits them; or to its end."""
        try:
            self._resume(entry)
        except StopIteration as end:
            return _finished(end.value)
        except RowError as error:
            return Outcome(error.status, {"error": error.detail})
        except Exception as error:
            return Outcome("error", {"error": f"{type(error).__name__}: {error}"})
        for index, work in enumerate(entry.work):
            ticket = next(self._tickets)
            self._waiting[ticket] = entry, index
            self.backend.submit(ticket, work)
        return None

    def _resume(self, entry: _Live) -> None:
        if entry.episode is None:
            entry.episode = entry.probe.episode(**entry.probe.arguments)
            entry.asked = next(entry.episode)
        else:
            pairs = enumerate(zip(entry.requests, entry.work, strict=True))
            replies = [self._read(request, work, entry.replies[index]) for index, (request, work) in pairs]
            entry.asked = entry.episode.send(replies if isinstance(entry.asked, list) else replies[0])
        while entry.asked == []:
            entry.asked = entry.episode.send([])
        if not entry.requests:
            raise TypeError("an episode must yield a Generate or a Score, or a list of them")
        entry.work = [self._render(request, entry.probe) for request in entry.requests]
        entry.replies = {}

    def _render(self, request: Request, probe: Probe) -> Completion | Scoring:
        limit = self.renderer.max_length
        if isinstance(request, Generate):
            prompt = self.renderer.prompt(request.prompt)
            if len(prompt) >= limit:
                raise RowError(TOO_LONG, f"the prompt has {len(prompt)} tokens, and the model reads {limit}")
            if request.max_new_tokens < 1:
                raise ValueError("max_new_tokens must be at least 1")
            room = min(request.max_new_tokens, limit - len(prompt))
            return Completion(prompt, room, self.renderer.stop_ids, request.temperature, request.seed)
        prompt, answer = self.renderer.pair(request.prompt, request.answer)
        if (length := len(prompt) + len(answer)) > limit:
            raise RowError(TOO_LONG, f"the prompt and answer have {length} tokens, and the model reads {limit}")
        if not answer:
            raise ValueError("an empty answer cannot be scored")
        return Scoring(prompt, answer, probe.whole_distribution)

    def _read(self, request: Request, work: Completion | Scoring, reply: Reply) -> Generation | Likelihood:
        if isinstance(reply, RowError):
            raise reply
        if isinstance(reply, Likelihood):
            if not all(map(math.isfinite, reply.logprobs)):
                raise not_finite()
            return reply
        assert isinstance(request, Generate) and isinstance(work, Completion)
        stopped = reply[-1] in work.stop_ids
        if not stopped and work.max_tokens < request.max_new_tokens:
            raise RowError(TOO_LONG, f"the answer reached the {self.renderer.max_length} tokens that the model reads")
        return Generation(self.renderer.decode(reply[:-1] if stopped else reply), len(reply), at_limit=not stopped)


def _finished(record: Any) -> Outcome:
    try:
        # As it will come back from the store.
        return Outcome("ok", json.loads(json.dumps(dict(record))))
    except (TypeError, ValueError) as error:
        return Outcome("error", {"error": f"an episode must return a dict of JSON values: {error}"})
