"""An episode under way."""

import json
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from vestige.core.errors import RowError
from vestige.inference.episodes import Episode, Generation, Outcome, Probe


class Running:
    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.requests: list[Any] = []
        self.outcome: Outcome | None = None
        self._episode: Episode | None = None
        self._asked_for_list = False
        self._at_limit: list[bool] = []

    def advance(self, replies: Sequence[Any]) -> None:
        """Hands over the replies to `requests`, and runs on to the next requests or to the outcome."""
        self._at_limit += [reply.at_limit for reply in replies if isinstance(reply, Generation)]
        try:
            if failure := next((reply for reply in replies if isinstance(reply, RowError)), None):
                raise failure
            if self._episode is None:
                self._episode = self.probe.episode(**self.probe.arguments, **self.probe.unkeyed)
                asked = next(self._episode)
            else:
                asked = self._episode.send(list(replies) if self._asked_for_list else replies[0])
            while asked == []:
                asked = self._episode.send([])
            self._asked_for_list = isinstance(asked, list)
            self.requests = asked if isinstance(asked, list) else [asked]
        except StopIteration as end:
            self.outcome = replace(_finished(end.value), cut_off=fmean(self._at_limit or [0]))
        except RowError as error:
            self.outcome = Outcome(error.status, {"error": error.detail})
        except Exception as error:
            self.outcome = Outcome("error", {"error": f"{type(error).__name__}: {error}"})


def _finished(record: Any) -> Outcome:
    try:
        # As it will come back from the store.
        return Outcome("ok", json.loads(json.dumps(dict(record))))
    except (TypeError, ValueError) as error:
        return Outcome("error", {"error": f"an episode must return a dict of JSON values: {error}"})
