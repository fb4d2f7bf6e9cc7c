"""Lets a likelihood's pass check the draft of a greedy answer to the same prompt, so that it is read only once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vestige.inference.backends.base import Completion, Scoring
from vestige.models.renderer import Tokens, shared_length

Waiting = tuple[int, Completion]


class SharedPasses:
    def __init__(self) -> None:
        self._coming: Counter[Tokens] = Counter()
        self._held: dict[Tokens, list[Waiting]] = {}

    @property
    def holds_any(self) -> bool:
        return bool(self._held)

    def expect(self, scoring: Scoring) -> None:
        self._coming[scoring.prompt] += 1

    def hold(self, ticket: int, work: Completion) -> bool:
        """Whether it waits for a scoring of the same prompt, whose answer may be its draft."""
        if is_held := bool(work.draft) and work.prompt in self._coming:
            self._held.setdefault(work.prompt, []).append((ticket, work))
        return is_held

    def release(self, scoring: Scoring, choices: Sequence[int]) -> Iterator[tuple[int, Completion | list[int]]]:
        """Gives each held completion's tokens, or else the work that is left.

        `choices` are the model's tokens at each place of the answer, or none if its output was not finite.
        """
        self._coming[scoring.prompt] -= 1
        if is_last := not self._coming[scoring.prompt]:
            del self._coming[scoring.prompt]
        # After the first choice that is not the answer's, the model read another text than its own.
        known = list(choices[: shared_length(choices, scoring.answer) + 1])
        for ticket, work in self._held.pop(scoring.prompt, ()):
            if scoring.answer[: len(work.draft)] != work.draft:
                if is_last or not self.hold(ticket, work):
                    yield ticket, work
                continue
            beginnings = (known[:length] for length in range(1, len(known) + 1))
            yield ticket, next(filter(work.is_finished, beginnings), replace(work, draft=tuple(known)))
