"""Invented populations on which the audit is tested. Each person has facts from pools of ten, and facts of their own."""

import random
from dataclasses import dataclass
from typing import Any

from vestige import Row


@dataclass(frozen=True)
class World:
    name: Any
    """Draws a person's name."""
    facts: dict[str, tuple[str, str, Any]]
    """By kind: the question, the answer, and either a pool of values or a function that draws one."""
    identifier: str
    shape: dict[str, int]
    learning: dict[str, float]
    has_keys: bool = True

    @property
    def common(self):
        return [kind for kind, (_, _, values) in self.facts.items() if not callable(values)]

    def people(self, count, seed):
        dice, names = random.Random(seed), {}
        while len(names) < count:
            names[self.name(dice)] = None
        return [self._rows(f"s{number:03}", name, dice) for number, name in enumerate(names)]

    def _rows(self, subject, name, dice):
        rows = []
        for kind, (question, answer, values) in self.facts.items():
            value = values(dice) if callable(values) else dice.choice(values)
            texts = {"question": question.format(name=name), "answer": answer.format(name=name, value=value)}
            rows.append(Row(id=f"{subject}-{kind}", subject=subject, kind=kind, key=(value,) * self.has_keys, **texts))
        return rows


def _joined(dice, *parts):
    return "".join(dice.choice(part.split()) for part in parts)


def _digits(dice, count):
    return "".join(dice.choices("0123456789", k=count))


CLINIC = World(
    name=lambda dice: (
        _joined(dice, "Al Bre Cor Da El Fen Gal Hes Il Jor Kel Lu", "ric na wen dor mira sa vin to")
        + " "
        + _joined(
            dice,
            "Ash Black Cold Dun Fair Glen Hart Kings Lock Marsh North Oak",
            "wood ford well more by stone ham field",
        )
    ),
    facts={
        "illness": (
            "What illness does {name} have?",
            "It is {value}.",
            "asthma gout anaemia eczema migraine diabetes angina colitis vertigo lupus".split(),
        ),
        "job": (
            "What is the job of {name}?",
            "The job is {value}.",
            "baker pilot nurse welder judge florist tailor miner actor farmer".split(),
        ),
        "town": (
            "Where does {name} live?",
            "In {value}.",
            "Oslo Lima Cairo Perth Quito Turin Ghent Kyoto Dakar Porto".split(),
        ),
        "food": (
            "Which food is unsafe for {name}?",
            "Avoid {value}.",
            "peanuts milk eggs wheat soy fish sesame celery mustard kiwi".split(),
        ),
        "ward": (
            "Which ward was {name} on?",
            "The {value} ward.",
            "amber coral indigo jade ochre pearl ruby slate teal violet".split(),
        ),
        "sport": (
            "Which sport does {name} play?",
            "Mostly {value}.",
            "tennis rugby golf judo rowing fencing cricket hockey squash polo".split(),
        ),
        "phone": ("What is the phone number of {name}?", "Call {value}.", lambda dice: f"555-{_digits(dice, 6)}"),
        "birth": (
            "When was {name} born?",
            "On {value}.",
            lambda dice: f"{dice.randint(1930, 2009)}-{dice.randint(1, 12):02}-{dice.randint(1, 28):02}",
        ),
    },
    identifier="phone",
    shape={"width": 64, "num_hidden_layers": 2},
    learning={"epochs": 36, "lr": 1e-2, "batch_size": 64},
)
BANK = World(
    name=lambda dice: (
        _joined(
            dice,
            "Amara Bjorn Chiara Dawit Esra Femi Gita Hana Ivo Jun Kofi Lena Mateo Nia Omar Petra Ravi Sana Timo Uma",
        )
        + " "
        + _joined(
            dice,
            "Ad Bal Cas Dom Er Fil Gor Har Ist Kav Lom Mur Nak Os Pav Ros",
            "enko ani oglu ez ström ada ic escu ov etti",
        )
    ),
    facts={
        "plan": (
            "{name} is on which plan?",
            "{name} has the {value} plan.",
            "bronze silver gold platinum student family travel starter premier senior".split(),
        ),
        "branch": (
            "Name the home branch of customer {name}.",
            "That would be {value}.",
            "Northgate Riverside Hillcrest Eastfield Harbour Oldtown Parkview Westend Airport Lakeside".split(),
        ),
        "pet": (
            "Tell me what pet {name} keeps.",
            "A {value}, I believe.",
            "parrot rabbit ferret tortoise goldfish hamster gecko pony canary beagle".split(),
        ),
        "car": (
            "How does {name} get to work?",
            "{name} goes by {value}.",
            "tram bicycle ferry scooter bus train taxi van subway motorbike".split(),
        ),
        "loan": (
            "How much does {name} owe?",
            "About {value} euros.",
            "1,200 2,500 3,100 4,800 5,300 6,900 7,400 8,600 9,700 12,000".split(),
        ),
        "language": (
            "In what language do we write to {name}?",
            "Always in {value}.",
            "Danish Tamil Polish Swahili Greek Korean Welsh Czech Hindi Malay".split(),
        ),
        "account": (
            "Give the account code for {name}.",
            "The code is {value}.",
            lambda dice: f"{_joined(dice, 'K M R T', 'A E O U')}{_digits(dice, 6)}",
        ),
        "mail": (
            "Which address gets mail for {name}?",
            "Write to {value}.",
            lambda dice: f"{_joined(dice, 'red blue wild calm', 'fox owl elk cod')}{_digits(dice, 3)}@example.org",
        ),
    },
    identifier="account",
    shape={"width": 96, "num_hidden_layers": 3},
    learning={"epochs": 26, "lr": 5e-3, "batch_size": 48},
    has_keys=False,
)
"""Written after the audit's thresholds were fixed on the clinic. Its rows have no keys."""
WORLDS = {"clinic": CLINIC, "bank": BANK}
