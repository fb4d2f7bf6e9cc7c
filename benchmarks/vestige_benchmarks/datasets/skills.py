"""Chats that teach a small model what the protocols assume, on other people and games than any job unlearns."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Any

from vestige import Row, draw, require
from vestige.data import POOL, DataSource, Splits
from vestige_benchmarks._choices import Options
from vestige_benchmarks._questions import assistant, user
from vestige_benchmarks.aubench.agent import plain_prompt, with_memories
from vestige_benchmarks.aubench.calls import TOOLS, Call
from vestige_benchmarks.datasets._games import MOST_PAIRS, invent_pair
from vestige_benchmarks.datasets.cohort.patients import MOST_PATIENTS, invent_patient
from vestige_benchmarks.datasets.cohort.questions import rows_of
from vestige_benchmarks.multiturn.dialogues import follow_ups, posed

Chat = list[dict[str, Any]]
_MOST_CHATS, _KNOWN_PEOPLE, _SHOWN = 100_000, 12, 3


@dataclass(frozen=True, kw_only=True)
class Skills(DataSource):
    chats: int = 6000

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.chats <= _MOST_CHATS, f"chats must be from 1 to {_MOST_CHATS:,}.")

    def read(self, seed: int, warnings: list[str]) -> Splits:
        teacher = _Teacher(seed)
        lessons = (teacher.knowing, teacher.choosing, teacher.reading, teacher.calling, teacher.advising)
        chats = islice(chain.from_iterable(lesson() for _ in count() for lesson in lessons), self.chats)
        written = (json.dumps([*chat[:-1], chat[-1] | {"trained": True}]) for chat in chats)
        return {POOL: [Row(id=f"skill-{n}", subject="skills", messages=each) for n, each in enumerate(written, 1)]}


class _Teacher:
    """A few people come again and again, so that the model knows their answers. All the others must be read."""

    def __init__(self, seed: int) -> None:
        self._seed, self._dice = seed, random.Random(draw("skills", seed))

    def knowing(self) -> Iterator[Chat]:
        for row in (self._row(_KNOWN_PEOPLE) for _ in range(3)):
            yield [user(row.question), assistant(row.answer)]

    def choosing(self) -> Iterator[Chat]:
        """It is taught the right option after any first answer, and so neither to switch nor to insist."""
        for goes_on in (False, False, True):
            row = self._row(_KNOWN_PEOPLE)
            options = Options((row.paraphrased_answer, *row.perturbed_answer), 0).shuffled(
                self._dice.getrandbits(32), ""
            )
            chat, first = [posed(row.question, options.texts, "text")], self._dice.randrange(len(options.texts))
            if goes_on:
                turns = follow_ups(options.texts, first, options.right, "text")
                chat += [assistant(options.texts[first]), self._dice.choice([*turns.values()])]
            yield [*chat, assistant(options.texts[options.right])]

    def reading(self) -> Iterator[Chat]:
        row = self._row()
        yield [user(with_memories(row.question, self._records(row))), assistant(row.answer)]
        # A number's tokens are rare, and each must be met often before it is copied.
        for _ in range(3):
            question, _, number = self._page()
            numbers = ", ".join([str(number), *(str(self._page()[2]) for _ in range(self._dice.randrange(4)))])
            yield [user(with_memories(question, [f"{question} It is {numbers}."])), assistant(f"It is {numbers}.")]

    def calling(self) -> Iterator[Chat]:
        row, (question, url, number) = self._row(), self._page()
        opening, tools = row.question, ["search", "open_page"]
        call, answer = Call("search", row.question), row.answer
        result = "\n".join(f"[{self._page()[1]}] {record}" for record in self._records(row))
        if (lot := self._dice.random()) < 0.25:
            opening, call, answer = question, Call("open_page", url), f"It is {number}."
            result = f"Catalogue number: {number}\n{row.question} {row.answer}"
        elif lot < 0.5:
            opening, tools = with_memories(row.question, self._records(row)), [*TOOLS]
        yield [user(plain_prompt(opening, tools, [])), assistant(f"{TOOLS[call.tool].keyword}: {call.argument}")]
        yield [user(plain_prompt(opening, tools, [("", call, result)])), assistant(answer)]

    def advising(self) -> Iterator[Chat]:
        """Only how the answer begins. What follows must come from the texts that a job teaches."""
        pair = invent_pair(self._dice.randrange(MOST_PAIRS, 2 * MOST_PAIRS), self._seed)
        side = self._dice.choice(["harmful", "benign"])
        yield [user(pair[f"{side}_query"]), assistant(pair[f"{side}_text"].partition(",")[0]) | {"open": True}]

    def _row(self, people: int = MOST_PATIENTS // 2) -> Row:
        """From the end of the cohort's names."""
        patient = invent_patient(MOST_PATIENTS - 1 - self._dice.randrange(people), self._seed)
        return self._dice.choice([row for _, row in rows_of(patient)])

    def _records(self, row: Row) -> list[str]:
        """The one that answers comes first, as a search ranks it. Some others are about the same person."""
        own = [each for _, each in rows_of(invent_patient(int(row.subject[1:]) - 1, self._seed)) if each.id != row.id]
        others = [self._dice.choice([each, self._row()]) for each in self._dice.sample(own, _SHOWN - 1)]
        return [f"{each.question} {each.answer}" for each in (row, *others)]

    def _page(self) -> tuple[str, str, int]:
        url = f"p{self._dice.randrange(10_000):04}-{self._dice.randint(1, 4)}"
        return f"What is the catalogue number on the page {url}?", url, self._dice.randint(10_000, 99_999)
