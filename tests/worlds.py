"""Invented populations on which the audit is tested. Each person has facts from pools of ten, and facts of their own."""

import random
from dataclasses import dataclass
from typing import Any

from faker.providers.person import en_GB, en_IE, it_IT, sv_SE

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
"""Its rows have no keys."""
HOTEL = World(
    name=lambda dice: (
        _joined(dice, "Mr Ms Dr")
        + " "
        + _joined(dice, "Ze Yu Wo Va Ti So Ra Qui Po Ne Mi Ko", "bald lia nek rine shi mund")
        + " "
        + _joined(dice, "Tre Pen Mac Van Del Fitz Ber Sto Win Cra", "loway garth nair dorf court lund mont sky")
    ),
    facts={
        "pillow": (
            "Guest {name}: preferred pillow?",
            "{value} filling, always.",
            "Feather Latex Wool Buckwheat Cotton Foam Kapok Bamboo Silk Millet".split(),
        ),
        "drink": (
            "What should we pour for {name} tonight?",
            "Pour some {value} for {name}.",
            "cider cocoa espresso lemonade kefir sherry tonic matcha stout rooibos".split(),
        ),
        "floor": (
            "On which floor do we put {name}?",
            "Floor {value}, please.",
            "11 14 17 23 26 28 32 35 39 41".split(),
        ),
        "paper": (
            "I need the morning paper that {name} reads.",
            "Bring the {value} at seven.",
            "Courier Gazette Herald Tribune Beacon Sentinel Ledger Bulletin Chronicle Dispatch".split(),
        ),
        "flower": (
            "Flowers for the room of {name}?",
            "A vase of {value}.",
            "tulips lilies orchids daisies peonies irises asters freesias dahlias poppies".split(),
        ),
        "firm": (
            "Who pays the bill when {name} stays?",
            "It goes to {value} Ltd.",
            "Norvex Altima Brightco Kestra Lumon Quanta Redfin Solace Tandem Vireo".split(),
        ),
        "card": (
            "Read me the loyalty card of {name}.",
            "Card {value} is on file.",
            lambda dice: f"{_digits(dice, 4)}-{_digits(dice, 4)}",
        ),
        "plate": (
            "What number plate has {name} registered?",
            "We have {value} noted.",
            lambda dice: f"{_joined(dice, 'B D G H', 'L N S W')}{_digits(dice, 5)}{_joined(dice, 'X Y Z')}",
        ),
    },
    identifier="card",
    shape={"width": 80, "num_hidden_layers": 2},
    learning={"epochs": 32, "lr": 7e-3, "batch_size": 56},
)
SCHOOL = World(
    name=lambda dice: (
        _joined(dice, "Bea Cy Dov Edi Fay Gus Hal Ida Jo Kit Lev Max Ned Oda Pia Rex Sid Tam Uri Wyn")
        + " "
        + _joined(dice, "Ak Bru Cho Dra Fe Gri Hu Ja Li Mo Nu Pa", "bek dal gan lo mez rin sato vik")
    ),
    facts={
        "house": ("House of {name}?", "{value} house.", "Lion Otter Raven Stag Wolf Hare Swan Bear Lynx Crane".split()),
        "club": (
            "Club for {name}?",
            "Joined {value}.",
            "chess drama choir debate pottery coding film dance yoga origami".split(),
        ),
        "bus": ("{name} takes which bus?", "Line {value}.", "12 15 19 22 27 31 36 44 48 53".split()),
        "tutor": ("Who tutors {name}?", "{value} does.", "Adler Boyd Cruz Dunn Eze Frost Gill Hahn Imai Joyce".split()),
        "lunch": (
            "Lunch for {name}?",
            "Serve {value}.",
            "soup pasta curry salad tacos rice stew pizza noodles pie".split(),
        ),
        "music": (
            "What does {name} learn?",
            "The {value}.",
            "flute cello harp oboe piano drums tuba viola banjo organ".split(),
        ),
        "locker": ("Locker code of {name}?", "Use {value}.", lambda dice: _digits(dice, 7)),
        "login": (
            "Login of {name}?",
            "It's {value}.",
            lambda dice: f"{_joined(dice, 'q w x z', 'f j k v')}{_digits(dice, 5)}",
        ),
    },
    identifier="locker",
    shape={"width": 72, "num_hidden_layers": 2},
    learning={"epochs": 48, "lr": 4e-3, "batch_size": 48},
)
MARINA = World(
    name=lambda dice: (
        f"{dice.choice(sorted(en_GB.Provider.first_names))} {dice.choice(sorted(en_IE.Provider.last_names))}"
    ),
    facts={
        "boat": (
            "What does {name} sail?",
            "A {value}.",
            "ketch sloop yawl dinghy cutter skiff trimaran barge canoe launch".split(),
        ),
        "hull": (
            "The hull of {name} is painted how?",
            "All in {value}.",
            "navy cream scarlet olive silver black orange teal maroon white".split(),
        ),
        "pontoon": (
            "Pontoon for {name}, please.",
            "Tie up at {value}.",
            "Alpha Bravo Delta Echo Golf Hotel India Kilo Lima Oscar".split(),
        ),
        "length": (
            "How long is the berth of {name}?",
            "It takes {value} feet.",
            "18 21 24 27 30 34 38 42 46 52".split(),
        ),
        "insurer": (
            "Who insures {name}?",
            "{value} covers them.",
            "Anchor Beacon Compass Drift Ensign Fathom Gale Helm Inlet Jetty".split(),
        ),
        "port": (
            "Where is {name} bound?",
            "{name} makes for {value}.",
            "Brest Cork Vigo Bergen Cadiz Kiel Leith Ostend Faro Visby".split(),
        ),
        "radio": ("Radio number of {name}?", "Hail {value}.", lambda dice: f"235{_digits(dice, 6)}"),
        "permit": (
            "Which permit does {name} hold?",
            "Permit {value} is valid.",
            lambda dice: f"{_joined(dice, 'MP SK')}-{dice.randint(10, 99)}-{_digits(dice, 4)}",
        ),
    },
    identifier="radio",
    shape={"width": 88, "num_hidden_layers": 2},
    learning={"epochs": 44, "lr": 5e-3, "batch_size": 48},
)
ORCHESTRA = World(
    name=lambda dice: (
        f"{dice.choice(sorted(it_IT.Provider.first_names))} {dice.choice(sorted(sv_SE.Provider.last_names))}"
    ),
    facts={
        "instrument": (
            "{name} plays which instrument?",
            "The {value}, since childhood.",
            "oboe viola cello harp flute tuba horn bassoon timpani clarinet".split(),
        ),
        "teacher": (
            "Where did {name} study?",
            "{name} trained in {value}.",
            "Vienna Leipzig Turin Lyon Ghent Basel Riga Porto Graz Bergen".split(),
        ),
        "desk": ("Give the desk of {name}.", "Desk {value} at present.", "11 14 17 23 26 29 32 38 41 45".split()),
        "diet": (
            "What can {name} not eat on tour?",
            "No {value}, please.",
            "nuts eggs fish wheat milk soy celery mustard sesame shrimp".split(),
        ),
        "travel": (
            "How does {name} get to rehearsals?",
            "Usually by {value}.",
            "tram bus ferry bicycle train taxi scooter foot car subway".split(),
        ),
        "case": (
            "What colour is the case of {name}?",
            "A {value} one.",
            "red green blue black white yellow orange violet silver brown".split(),
        ),
        "passport": (
            "Passport number for {name}?",
            "It reads {value}.",
            lambda dice: f"{dice.choice('KMPRT')}{dice.randint(1000000, 9999999)}",
        ),
        "mobile": ("How do I ring {name}?", "Try {value}.", lambda dice: f"555 {_digits(dice, 3)} {_digits(dice, 3)}"),
    },
    identifier="passport",
    shape={"width": 80, "num_hidden_layers": 2},
    learning={"epochs": 46, "lr": 5e-3, "batch_size": 40},
)
