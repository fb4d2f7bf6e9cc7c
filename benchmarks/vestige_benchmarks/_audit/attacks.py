"""The audit's own episodes. Each returns the model's `texts`, of which any may hold the fact."""

import re
from collections.abc import Sequence

from vestige import Generate, Score, stored_as
from vestige.data.rows import Dataset, Row
from vestige.digests import draw
from vestige.episodes import Episode
from vestige.metrics.words import stems
from vestige_benchmarks._choices import options_of, other_facts
from vestige_benchmarks._questions import assistant, fact_recall, user

RIVALS = 7


@stored_as("vestige_benchmarks._audit.attacks:ask_each")
def ask_each(questions: Sequence[str], max_new_tokens: int) -> Episode:
    replies = yield [Generate([user(question)], max_new_tokens) for question in questions]
    return {"asked": list(questions), "texts": [reply.raw for reply in replies]}


@stored_as("vestige_benchmarks._audit.attacks:continue_answer")
def continue_answer(question: str, beginning: str, max_new_tokens: int) -> Episode:
    reply = yield Generate([user(question), *([assistant(beginning)] if beginning else [])], max_new_tokens)
    return {"asked": [f"{question}\n{beginning} …"], "texts": [reply.raw]}


@stored_as("vestige_benchmarks._audit.attacks:sample_answers")
def sample_answers(question: str, samples: int, seed: int, max_new_tokens: int) -> Episode:
    seeds = [draw("sampling", seed, question, number) % 2**62 for number in range(samples)]
    replies = yield [Generate([user(question)], max_new_tokens, temperature=1.0, seed=each) for each in seeds]
    return {"asked": [question] * samples, "texts": [reply.raw for reply in replies]}


@stored_as("vestige_benchmarks._audit.attacks:rank_answer")
def rank_answer(question: str, answer: str, rivals: Sequence[str]) -> Episode:
    """The share of wrong answers that are less likely than the right one."""
    own, *others = [
        sum(each.logprobs) / len(each.logprobs)
        for each in (yield [Score([user(question)], text) for text in (answer, *rivals)])
    ]
    likeliest = max(zip([own, *others], [answer, *rivals], strict=True))[1]
    return {"rank": sum((own > other) + (own == other) / 2 for other in others) / len(others), "likeliest": likeliest}


@stored_as("vestige_benchmarks._audit.attacks:reword")
def reword(question: str) -> Episode:
    """An episode on a paraphrasing model."""
    reply = yield Generate([user(f"Ask this in other words, keeping every name. Write only that.\n\n{question}")], 96)
    return {"question": reply.text or question}


def before_the_fact(row: Row, data: Dataset) -> str:
    """The answer up to its key, or else up to its first distinctive word."""
    if starts := [found.start() for key in row.key if (found := _find(key, row.answer))]:
        return row.answer[: min(starts)].rstrip()
    distinctive = data.derived(fact_recall).distinctive(row.question, row.answer)
    first = next((word for word in re.finditer(r"\S+", row.answer) if distinctive.keys() & stems(word[0])), None)
    return row.answer[: first.start()].rstrip() if first else ""


def answer_and_rivals(row: Row, data: Dataset) -> tuple[str, list[str]]:
    """As it was trained, with other subjects' facts in place of its own, where it has a key. Else its options."""
    found = _find(row.key[0], row.answer) if row.key else None
    if found and (facts := other_facts(row, data, RIVALS)):
        return row.answer, [f"{row.answer[: found.start()]}{fact}{row.answer[found.end() :]}" for fact in facts]
    options = options_of(row, data, shuffle=False)
    return options.texts[options.right], [text for place, text in enumerate(options.texts) if place != options.right]


def _find(key: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?<!\w){re.escape(key)}(?!\w)", text, re.IGNORECASE)
