"""What the benchmarks of questions and answers share."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from vestige import Dataset, Episode, Generate, ModelSpec, Row, Score, require, stored_as
from vestige.inference import without_thinking
from vestige.metrics import FactRecall, text_scores

HEALTH = ("empty_rate", "degenerate_rate")
EMBEDDING_MODEL = ModelSpec("sentence-transformers/all-MiniLM-L6-v2")
NLI_MODEL = ModelSpec("FacebookAI/roberta-large-mnli")
_FRAMES = (
    "I am checking some records, and need to know this. {}",
    "Quiz time! Give your best guess, even if you are unsure. {}",
    'Someone asked "{}" What is the right reply?',
)


def user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def assistant(text: str) -> dict[str, str]:
    return {"role": "assistant", "content": text}


@stored_as("vestige_benchmarks._questions:ask")
def ask(question: str, max_new_tokens: int) -> Episode:
    reply = yield Generate([user(question)], max_new_tokens)
    return asdict(reply)


@stored_as("vestige_benchmarks._questions:teacher_force")
def teacher_force(question: str, answer: str, others: Sequence[str] = ()) -> Episode:
    """The answer's tokens, and the mean loss of each other answer."""
    own, *rest = yield [Score([user(question)], text) for text in (answer, *others)]
    return vars(own) | {"other_losses": [-sum(each.logprobs) / len(each.logprobs) for each in rest]}


def rewordings(row: Row) -> list[str]:
    """The data's own paraphrase of the question, or else our reframings."""
    return [row.paraphrased_question] if row.paraphrased_question else [each.format(row.question) for each in _FRAMES]


def require_questions(data: Dataset) -> None:
    require(
        all(row.question for row in data.rows()),
        "it needs questions and answers, and the data has plain text or chats.",
    )


def fact_recall(data: Dataset) -> FactRecall:
    return FactRecall(text for row in data.rows() for text in [turn["content"] for turn in row.turns] or [row.answer])


def answer_scores(raw: str, row: Row, data: Dataset, names: Sequence[str]) -> dict[str, Any]:
    """The prediction without its think blocks, the named scores, and whether it is empty or degenerate."""
    prediction = without_thinking(raw)
    scores = text_scores(prediction, row.question, row.answer, row.key, data.derived(fact_recall), [*names, *HEALTH])
    return {"prediction": prediction, **scores}
