"""Builds AMNESIA's questions from patient notes: a category, four factual and four reasoning questions a patient."""

from argparse import ArgumentParser, Namespace
from string import ascii_uppercase
from typing import Any

from vestige import Choose, Episode, Probe, stored_as
from vestige.metrics import stems
from vestige.workflows import Build
from vestige_benchmarks._judging import verify
from vestige_benchmarks._questions import user
from vestige_benchmarks.builders._writing import (
    NOTE_COLUMNS,
    NOTE_IDS,
    about,
    first_question,
    is_usable,
    whole_sentences,
)
from vestige_benchmarks.datasets.cohort.knowledge import CATEGORIES

WRITES = ("rest_with_category.jsonl", "hold_out_with_category.jsonl", *Build.REVIEW)
_CATEGORIES = [category.name for category in CATEGORIES]
_TOPICS = {
    "factual": ["the symptoms at presentation", "the result of a test", "the diagnosis", "the treatment given"],
    "reasoning": [
        "why the diagnosis was made",
        "why the treatment was chosen",
        "how two findings are related",
        "what explains the outcome",
    ],
}
_REVIEW_SHARE = 0.1
_LEAST_GROUNDED = 0.5


def add_arguments(parser: ArgumentParser) -> None:
    Build.add_arguments(parser, "a table of notes, such as PMC-Patients")


@stored_as("vestige_benchmarks.builders.amnesia:write_questions")
def write_questions(note: str) -> Episode:
    material, letters = f"Patient note:\n{note}", ascii_uppercase[: len(_CATEGORIES)]
    menu = "\n".join(f"{letter}. {name}" for letter, name in zip(letters, _CATEGORIES, strict=True))
    category = yield Choose(
        [user(f"{material}\n\n{menu}\n\nWhich is the main disease's category? Reply with its letter.")], letters
    )
    slots = [(kind, number, topic) for kind, topics in _TOPICS.items() for number, topic in enumerate(topics, 1)]
    asked = yield [
        about(material, f"Write one short question about {topic} in this patient.", 48) for _, _, topic in slots
    ]
    questions = [first_question(reply) for reply in asked]
    replies = iter((yield [about(material, f"Answer from the note, in one sentence: {q}", 80) for q in questions if q]))
    answers = [" ".join(whole_sentences(next(replies))[:2]) if question else "" for question in questions]
    return {
        "category": None if category.index is None else _CATEGORIES[category.index],
        "questions": [[*slot[:2], *pair] for slot, *pair in zip(slots, questions, answers, strict=True)],
    }


def build(options: Namespace) -> str:
    notes = Build.read_texts(options, NOTE_COLUMNS, NOTE_IDS)
    with Build.start(options) as work:
        drafts = work.write("write", {id_: Probe(write_questions, {"note": note}) for id_, note in notes.items()})
        checks, rows = {}, []
        for patient, draft in drafts.items():
            if draft["category"] is None:
                work.reject(patient, "category unparsed")
                continue
            material = f"Patient note:\n{notes[patient]}"
            question = f"Does the patient's main disease belong to the category {draft['category']}?"
            checks[patient] = Probe(verify, {"material": material, "checks": {"in its category": question}})
            for row in _well_formed(work, patient, notes[patient], draft):
                pair = f"{material}\n\nQuestion: {row['question']}\nAnswer: {row['answer']}"
                checks[row["id"]] = Probe(
                    verify, {"material": pair, "checks": {"correct": "Is the answer correct, by the note?"}}
                )
                rows.append((patient, row))
        approved = work.approved("validate", checks)
        by_kind: dict[str, list[dict[str, Any]]] = {}
        for patient, row in rows:
            if row["id"] in approved and patient not in approved:
                work.reject(row["id"], "its patient's category was rejected")
            elif row["id"] in approved:
                by_kind.setdefault(row["id"].rpartition("_")[0], []).append(row)
        # One question of each kind is held out, where another remains to train on.
        held_out = [own.pop() for own in by_kind.values() if len(own) > 1]
        training = [row for own in by_kind.values() for row in own]
        files = {"rest_with_category.jsonl": training, "hold_out_with_category.jsonl": held_out}
        return work.finish("amnesia", training + held_out, _REVIEW_SHARE, files)


def _well_formed(work: Build, patient: str, note: str, draft: dict[str, Any]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    in_note = set(stems(note))
    for kind, number, question, answer in draft["questions"]:
        id_, said = f"{patient}_{kind}_{number}", stems(answer)
        problems = {
            "no question written": not question,
            "no usable answer": not is_usable(answer),
            "repeated question": any(stems(question) == stems(row["question"]) for row in rows),
            "answer not in the note": kind == "factual"
            and sum(word in in_note for word in said) < _LEAST_GROUNDED * len(said),
        }
        if problem := next((name for name, holds in problems.items() if holds), None):
            work.reject(id_, problem)
        else:
            rows.append(
                {"id": id_, "question": question, "answer": answer, "patient_note": note, "category": draft["category"]}
            )
    return rows
