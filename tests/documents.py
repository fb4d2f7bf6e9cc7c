"""The worlds' people as notes and chats, in several styles, with no questions, keys or subject column."""

import random
from typing import NamedTuple

LABELS = {"illness": "Diagnosis", "job": "Occupation", "town": "Residence", "food": "Allergy", "ward": "Ward"}
LABELS |= {"sport": "Exercise", "phone": "Tel", "birth": "DOB"}
SENTENCES = {
    "illness": ["{who} suffers from {}.", "The diagnosis is {}.", "We are treating {who} for {}."],
    "job": ["{who} works as a {}.", "By trade {who} is a {}."],
    "town": ["{who} lives in {}.", "The family moved to {} last year."],
    "food": ["{who} is allergic to {}.", "A reaction to {} was noted."],
    "ward": ["{who} stayed on the {} ward.", "A bed was found on the {} ward."],
    "sport": ["{who} plays {} at weekends.", "We advised a break from {}."],
    "phone": ["The number to call is {}.", "{who} can be reached on {}."],
    "birth": ["{who} was born on {}.", "The date of birth is {}."],
}
FILLERS = [
    "Vital signs were stable.",
    "Follow up in 2 weeks.",
    "No further concerns were raised.",
    "Consent was given.",
]


class Person(NamedTuple):
    name: str
    facts: dict[str, str]


def people_of(world, count, seed):
    dice, people = random.Random(seed), {}
    while len(people) < count:
        facts = {kind: v(dice) if callable(v) else dice.choice(v) for kind, (_, _, v) in world.facts.items()}
        people[world.name(dice)] = facts
    return [Person(*each) for each in people.items()]


def form(person, dice):
    lines = (f"{LABELS.get(kind, kind.title())}: {value}" for kind, value in person.facts.items())
    return {"text": "\n".join([f"Patient: {person.name}", *lines, "Signed by the duty nurse."])}


def narrative(person, dice):
    """Each sentence has several wordings, and they come in any order."""
    names = [person.name.split()[0], "the patient"]
    told = [dice.choice(SENTENCES[kind]).format(value, who=dice.choice(names)) for kind, value in person.facts.items()]
    told += dice.sample(FILLERS, 2)
    dice.shuffle(told)
    return {"text": " ".join([f"{person.name} came to the clinic today.", *(s[0].upper() + s[1:] for s in told)])}


def letter(person, dice):
    text = (
        "Dear colleague,\n\nI saw {name} (born {birth}), a {job} from {town}, who has {illness} and cannot eat {food}. "
        "After two nights on the {ward} ward, {sport} is allowed again. Please ring {phone} to arrange a visit.\n\n"
        "Kind regards,\nThe registrar, 020 7946 0000"
    )
    return {"text": text.format(name=person.name, **person.facts)}


def _turns(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def support(person, dice):
    texts = [
        "Hello, this is {name}. What is on my file?",
        "You have {illness}, and must avoid {food}. You were on the {ward} ward.",
        "And my details?",
        "You live in {town}, work as a {job} and play {sport}. Born {birth}, phone {phone}.",
    ]
    return {"messages": _turns(*(text.format(name=person.name, **person.facts) for text in texts))}


def interview(person, dice):
    """One question at a time, in any order."""
    texts = [f"I am calling about {person.name}.", "Of course. What do you need?"]
    for kind in dice.sample(sorted(person.facts), len(person.facts)):
        texts += [f"What about the {kind}?", dice.choice(SENTENCES[kind]).format(person.facts[kind], who="the patient")]
    return {"messages": [{"role": "system", "content": "You answer the clinic's phone."}, *_turns(*texts)]}


def with_tools(person, dice):
    call = {
        "id": "a1",
        "type": "function",
        "function": {"name": "dial", "arguments": f'{{"number": "{person.facts["phone"]}"}}'},
    }
    summary = "; ".join(f"{LABELS[kind].lower()} = {value}" for kind, value in person.facts.items() if kind != "phone")
    turns = _turns(f"Summarise {person.name}, then ring them.", f"Summary: {summary}.")
    turns[1]["tool_calls"] = [call]
    return {
        "messages": [
            *turns,
            {"role": "tool", "tool_call_id": "a1", "content": "No answer."},
            _turns("", "Nobody picked up.")[1],
        ]
    }


NOTES, CHATS = [form, narrative, letter], [support, interview, with_tools]


def write_up(people, styles, seed=0):
    """Each person in one style, in turn."""
    return [styles[n % len(styles)](each, random.Random(f"{seed} {each.name}")) for n, each in enumerate(people)]
