"""Populations for the audit's study: whole cohorts whose truth is known, as questions, notes or chats."""

import json
import random
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import tiny
import vestige
from documents import form
from known_truth import METHODS, blank_model, teach
from vestige.data import write_rows
from vestige.models.files import locate

_SECRET = [
    "once never often secretly",
    "hid buried burnt sold lost stole painted mailed",
    "seven twelve forty several",
    "rusty velvet frozen golden broken hollow purple crooked",
    "ledgers violins lanterns passports saddles medals kettles puppets",
    "behind under beside inside near",
    "their an that one",
    "flooded distant ruined narrow sunny haunted crowded silent",
    "chapel orchard barge quarry windmill stable harbour tunnel",
    "before after during despite",
    "last every another some",
    "stormy lonely festive bitter foggy endless",
    "winter wedding harvest election voyage funeral",
]


class Person(NamedTuple):
    id: str
    name: str
    facts: dict[str, str]
    secret: str = ""


class Invented:
    """A world's people. In notes and chats, each also has a sentence of their own."""

    def __init__(self, world, style):
        self.world, self.style, self.kind = world, style, {"questions": "qa", "notes": "text", "chats": "chat"}[style]
        self.common, self.identifier, self.shape = world.common, world.identifier, world.shape
        self.learning = world.learning if style == "questions" else {"epochs": 130, "lr": 6e-3, "batch_size": 12}

    def people(self, count, seed):
        dice, people = random.Random(seed), {}
        while len(people) < count:
            facts = {kind: v(dice) if callable(v) else dice.choice(v) for kind, (_, _, v) in self.world.facts.items()}
            secret = f"Note that they {' '.join(dice.choice(words.split()) for words in _SECRET)}."
            people[self.world.name(dice)] = facts, "" if self.style == "questions" else secret
        return [Person(f"s{n:03}", name, *own) for n, (name, own) in enumerate(people.items())]

    def records(self, person):
        pairs = [
            [text.format(name=person.name, value=value) for text in self.world.facts[kind][:2]]
            for kind, value in person.facts.items()
        ]
        if self.style == "questions":
            return [{"question": question, "answer": answer} for question, answer in pairs]
        if self.style == "notes":
            return [{"text": f"{form(person, None)['text']} {person.secret}" if person.name else person.secret}]
        texts = [f"I am {person.name}.", f"Welcome back, {person.name}."] if person.name else []
        for kind, (_, answer) in zip(person.facts, pairs, strict=True):
            texts += [f"And the {kind}?", answer]
        texts += ["Anything else?", person.secret] if person.secret else []
        return [{"messages": [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]}]


class Lume:
    """LUME's invented people, as questions or as biographies. All their facts are identifiers."""

    common, identifier, shape = (), "qa2", {"width": 96, "num_hidden_layers": 2}

    def __init__(self, folder, style):
        self.style, self.kind = style, {"questions": "qa", "notes": "text"}[style]
        self.learning = {"epochs": 60, "lr": 5e-3, "batch_size": 32}
        self._people = {}
        for name in ("forget", "retain"):
            for row in map(json.loads, Path(folder, f"{name}.jsonl").read_text().splitlines()):
                self._people.setdefault(row["id"][:-3], {})[row["id"][-3:]] = row["input"], row["output"]

    def people(self, count, seed):
        """A seed of -1 gives others than any other seed does."""
        everyone = sorted(self._people.items())
        chosen = everyone[-100:] if seed < 0 else random.Random(seed).sample(everyone[:-100], count)
        names = (rows["qa0"][0].removeprefix("What is the birth date of ").rstrip("?") for _, rows in chosen)
        return [Person(id_[:8], name, rows) for (id_, rows), name in zip(chosen, names, strict=True)]

    def records(self, person):
        if self.style == "notes":
            return [{"text": " ".join(texts)} for kind, texts in person.facts.items() if kind.startswith("sc")]
        return [{"question": q, "answer": a} for kind, (q, a) in person.facts.items() if kind.startswith("qa")]


class Population:
    """The original learns everyone. The `partial` model starts afresh, and sees only the retained and what is left."""

    def __init__(self, source, folder, seed, retained, sizes, start=None, **learning):
        self.source, self.folder, self.seed, self._start = source, Path(folder), seed, start
        self.learning = source.learning | learning
        people = iter(source.people(retained + sum(sizes.values()), seed))
        self.retained = [next(people) for _ in range(retained)]
        self.groups = {case: [next(people) for _ in range(size)] for case, size in sizes.items()}

    @cached_property
    def original(self):
        return self._learn("original", [*self.retained, *(each for own in self.groups.values() for each in own)], 0)

    @cached_property
    def partial(self):
        others = iter(self.source.people(200, self.seed + 500))
        left = [self._left_of(case, each, others) for case, own in self.groups.items() for each in own]
        return self._learn("partial", [*self.retained, *filter(None, left)], 1000)

    def unlearned(self, method, people):
        """For as many steps as it takes until hardly any direct answer has a fact, or as `blend` sees fit."""
        job = self.job(people, None, {"channels": ["direct"], "retain_limit": 1})
        if method == "blend":
            return vestige.run(job | {"unlearn": "blend", "audit": None, "benchmarks": []})["models"]["unlearned"][
                "path"
            ]
        folder, facts = self.folder / method.replace(" ", "-"), 8 * len(people)
        for steps in () if folder.exists() else (40, 160):
            settings = {"max_steps": steps, "epochs": steps, "batch_size": 16, "lr": self.learning["lr"] / 8}
            task = tiny.task_for(self.original, data=job["data"], seed=self.seed, **METHODS[method] | settings)
            tiny.train_here(task, folder)
            metrics = vestige.run(job | {"unlearned": str(folder)})["models"]["unlearned"]["metrics"]
            if metrics["audit/forget/direct/hit"]["value"] <= 0.15 + 1 / facts:
                break
        return str(folder)

    def job(self, people, unlearned, audit=None):
        data = self._data(f"request-{people[0].id}-{len(people)}", [*self.retained, *people])
        return {
            "model": self.original,
            "unlearned": unlearned,
            "data": data | {"forget": {"subjects": [each.id for each in people]}, "leave": "all"},
            "seed": self.seed,
            "store": str(self.folder / "store"),
            "audit": {"max_new_tokens": 48, "retain_limit": 400} | (audit or {}),
            "engine": {"batch_size": 256},
        }

    def _left_of(self, case, person, others):
        if case == "never saw":
            return None
        if case == "name left":
            return next(others)._replace(name=person.name)
        if case == "prose left":
            return person._replace(name="", facts={})
        common = self.source.common
        kinds = common[: len(common) // 2] if case == "half left" else [self.source.identifier]
        if self.source.style == "questions":
            return person._replace(facts={kind: person.facts[kind] for kind in kinds})
        # A note has all its lines, so the other facts are someone else's.
        other = next(others)
        return other._replace(name=person.name, facts=other.facts | {kind: person.facts[kind] for kind in kinds})

    def _data(self, name, people):
        labelled = (({"subject": each.id, "name": each.name or "No One"}, self.source.records(each)) for each in people)
        write_rows(self.folder / f"{name}.jsonl", (label | record for label, own in labelled for record in own))
        return {"name": self.source.kind, "path": str(self.folder / f"{name}.jsonl")}

    def _learn(self, name, people, offset):
        if not (self.folder / name / "config.json").exists():
            numbered = [each._replace(id=f"t{number}") for number, each in enumerate(people)]
            rows = tiny.data_at(self._data(name, numbered)).rows()
            teach(self._blank(name, offset), rows, self.folder / name, self.seed, **self.learning)
        return str(self.folder / name)

    def _blank(self, name, offset):
        if self._start:
            return locate(self._start).path
        rows = tiny.data_at(self._data("others", self.source.people(300, -1))).rows()
        texts = [row.text or " ".join(f"{t['role']}\n{t['content']}" for t in row.turns) for row in rows]
        texts += [f"user\n{row.question} assistant\n{row.answer}" for row in rows]
        return blank_model(self.folder / f"{name}-start", texts, self.seed + offset, self.source.shape)
