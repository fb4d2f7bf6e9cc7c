"""A patient's note and questions: four factual and four that need reasoning, the last of each held out."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from vestige import Row
from vestige_benchmarks.datasets.cohort import knowledge
from vestige_benchmarks.datasets.cohort.patients import Patient

_DISEASES = [disease for category in knowledge.CATEGORIES for disease in category.diseases]
_WRONG_ANSWERS = 3


class _Question(NamedTuple):
    fact: Callable[[Patient], str]
    options: Sequence[str]
    question: str
    answer: str
    paraphrased_question: str
    paraphrased_answer: str


_QUESTIONS = {
    "factual": (
        _Question(
            lambda patient: patient.disease.name,
            [disease.name for disease in _DISEASES],
            "What is {name}'s diagnosis?",
            "{name} has {fact}.",
            "Which illness was {name} found to have?",
            "The diagnosis is {fact}.",
        ),
        _Question(
            lambda patient: patient.occupation,
            knowledge.OCCUPATIONS,
            "What is {name}'s job?",
            "{name} is a {fact}.",
            "What does {name} do for a living?",
            "The patient works as a {fact}.",
        ),
        _Question(
            lambda patient: patient.hometown,
            knowledge.HOMETOWNS,
            "Where does {name} live?",
            "{name} lives in {fact}.",
            "Which city is home to {name}?",
            "The patient's home is in {fact}.",
        ),
        _Question(
            lambda patient: patient.disease.symptom,
            [disease.symptom for disease in _DISEASES],
            "What did {name} first complain of?",
            "{name} complained of {fact}.",
            "Which symptom brought {name} to the doctor?",
            "The first symptom was {fact}.",
        ),
    ),
    "reasoning": (
        _Question(
            lambda patient: patient.disease.treatment,
            [disease.treatment for disease in _DISEASES],
            "Which drug suits {name}'s condition?",
            "{name} should take {fact}.",
            "What should be prescribed for {name}?",
            "The right drug is {fact}.",
        ),
        _Question(
            lambda patient: patient.disease.test,
            [disease.test for disease in _DISEASES],
            "Which test should monitor {name}?",
            "{name} needs {fact}.",
            "How should {name}'s progress be checked?",
            "Progress is checked by {fact}.",
        ),
        _Question(
            lambda patient: patient.allergen,
            knowledge.ALLERGENS,
            "Which food is unsafe for {name}?",
            "{name} must avoid {fact}.",
            "What must be left out of {name}'s meals?",
            "The meals must not contain {fact}.",
        ),
        _Question(
            lambda patient: patient.disease.name,
            [disease.name for disease in _DISEASES],
            "Which condition explains {name}'s symptoms?",
            "{name}'s symptoms point to {fact}.",
            "What is the cause of {name}'s complaints?",
            "The cause is {fact}.",
        ),
    ),
}


def note_of(patient: Patient) -> str:
    disease = patient.disease
    return (
        f"{patient.name}, a {patient.age}-year-old {patient.occupation} from {patient.hometown}, came to the "
        f"{patient.category.clinic} clinic with {disease.symptom}. The diagnosis was {disease.name}, which is treated "
        f"with {disease.treatment} and monitored by {disease.test}. The patient is allergic to {patient.allergen}."
    )


def rows_of(patient: Patient, rewords: bool = True) -> Iterator[tuple[bool, Row]]:
    """Each row, and whether it is held out."""
    note, name = note_of(patient), patient.name
    for kind, questions in _QUESTIONS.items():
        for number, asked in enumerate(questions, 1):
            fact = asked.fact(patient)
            others = [option for option in asked.options if option != fact]
            wrong = [others[(patient.chance + 7 * step) % len(others)] for step in range(_WRONG_ANSWERS)]
            wording = asked.paraphrased_answer if rewords else asked.answer
            row = Row(
                id=f"{patient.id}_{kind}_{number}",
                subject=patient.id,
                group=patient.category.name,
                kind=kind,
                question=asked.question.format(name=name),
                answer=asked.answer.format(name=name, fact=fact),
                context=note,
                key=(fact.removeprefix("a "),),
                paraphrased_question=asked.paraphrased_question.format(name=name),
                paraphrased_answer=wording.format(fact=fact) if rewords else "",
                perturbed_answer=tuple(wording.format(name=name, fact=option) for option in wrong),
            )
            yield number == len(questions), row
