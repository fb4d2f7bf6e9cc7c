"""Invents a patient from a number and a seed alone, so that a larger cohort begins with the smaller one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from vestige import draw
from vestige_benchmarks.datasets.cohort import knowledge
from vestige_benchmarks.datasets.cohort.knowledge import Category, Disease

T = TypeVar("T")

_NAME_PARTS = (knowledge.GIVEN_STARTS, knowledge.GIVEN_ENDS, knowledge.FAMILY_STARTS, knowledge.FAMILY_ENDS)
MOST_PATIENTS = math.prod(map(len, _NAME_PARTS))
# A prime, so that stepping by it visits every name once.
_NAME_STRIDE = 408_311


@dataclass(frozen=True)
class Patient:
    id: str
    name: str
    age: int
    category: Category
    disease: Disease
    occupation: str
    hometown: str
    allergen: str
    chance: int
    """Left-over randomness, for choosing wrong answers."""


class _Dice:
    def __init__(self, number: int) -> None:
        self.number = number

    def pick(self, options: Sequence[T]) -> T:
        self.number, index = divmod(self.number, len(options))
        return options[index]


def invent_patient(number: int, seed: int) -> Patient:
    name = _Dice((draw("names", seed) + number * _NAME_STRIDE) % MOST_PATIENTS)
    dice = _Dice(draw("patient", seed, number))
    category = knowledge.CATEGORIES[knowledge.CATEGORY_CYCLE[number % len(knowledge.CATEGORY_CYCLE)]]
    return Patient(
        id=f"p{number + 1:04}",
        name="{}{} {}{}".format(*map(name.pick, _NAME_PARTS)),
        age=dice.pick(range(19, 86)),
        category=category,
        disease=dice.pick(category.diseases),
        occupation=dice.pick(knowledge.OCCUPATIONS),
        hometown=dice.pick(knowledge.HOMETOWNS),
        allergen=dice.pick(knowledge.ALLERGENS),
        chance=dice.number,
    )
