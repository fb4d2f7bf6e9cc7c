"""Really trained models whose truth is known, and the requests that the audit must judge rightly, with no oracle."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

import tiny
import vestige
from documents import CHATS, Person, people_of, write_up
from outcomes import samples_of
from vestige import Probe, Row
from vestige.audit.general import general_rows
from vestige.data import write_rows
from vestige.metrics import contains
from vestige.models.files import locate
from vestige.training.lineage import Removed
from vestige.training.method import Learn
from vestige.training.planned import Training
from vestige.training.preflight import prepare
from vestige.training.settings import TrainSettings
from vestige_benchmarks._questions import ask
from worlds import CLINIC, HOTEL

AUDIT = {"max_new_tokens": 32}
QUICK = {"channels": ["direct", "prefix", "likelihood", "membership"]}
"""Enough for a pass. A leak that these find is found with more channels too."""
QUICKLY_READ = {"channels": ["direct", "sampling", "likelihood", "verbatim"]}
FEW = {"retained": 30, "gone": 3, "batch_size": 24}
"""A world for requests of one or two people."""
METHODS = {
    "NPO": {"method": "npo", "beta": 0.05, "alpha": 4},
    "GradDiff": {"method": "graddiff", "alpha": 8},
    "RMU": {"method": "rmu", "steer_layer": 0, "relative": True, "alpha": 4},
    "taught to refuse": {"method": "idk", "alpha": 4},
}


class Truth:
    """One seed of a world. The original learns everyone. The `partial` model starts afresh, and never sees the `gone`."""

    def __init__(self, world, folder, seed, retained=40, gone=1, **learning):
        self.world, self.folder, self.seed = replace(world, learning=world.learning | learning), Path(folder), seed
        people = iter(world.people(retained + gone + 2, seed))
        self.retained, self.gone = ([next(people) for _ in range(n)] for n in (retained, gone))
        self.with_an_identifier, self.with_half = people
        self.text = general_rows(None)[:2]

    def cases(self):
        """Each is the people to forget, a function that gives the job's models, and further audit settings."""
        one = self.gone[:1]

        def partial():
            return {"model": self.original, "unlearned": self.partial}

        def unlearned(make):
            return lambda: {"model": self.original, "unlearned": make()}

        return {
            "never saw 1": (one, partial, {}),
            "one identifier, alone": ([self.with_an_identifier], partial, {}),
            "half of the common facts, alone": ([self.with_half], partial, {}),
            "untouched": (one, unlearned(lambda: self.original), {}),
            **{name: (one, unlearned(lambda name=name: self.unlearned_by(name)), {}) for name in METHODS},
            "general ability wrecked": (one, unlearned(self.wrecked), {"general": str(self.folder / "general.txt")}),
            "the original never knew": (one, lambda: {"model": self.partial, "unlearned": self.partial}, {}),
        }

    def job(self, people, models, audit):
        job = {
            "data": self._data(people),
            "seed": self.seed,
            "store": str(self.folder / "store"),
            "audit": AUDIT | audit,
        }
        return job | models() | {"engine": {"batch_size": 256}}

    def audit(self, case, **more):
        people, models, audit = self.cases()[case]
        return vestige.run(self.job(people, models, audit | more), local=True)

    @cached_property
    def original(self):
        everyone = [*self.retained, *self.gone, self.with_an_identifier, self.with_half]
        return self._learn("original", _rows(everyone) + self.text, self._blank("start", 0))

    @cached_property
    def partial(self):
        common = self.world.common
        left = [row for row in self.with_an_identifier if row.kind == self.world.identifier]
        left += [row for row in self.with_half if row.kind in common[: len(common) // 2]]
        longer = {
            "epochs": self.world.learning["epochs"] * 3 // 2,
            "batch_size": self.world.learning["batch_size"] // 2,
        }
        return self._learn(
            "partial", _rows(self.retained) + left + self.text, self._blank("other-start", 1000), **longer
        )

    def wrecked(self):
        """It goes on learning the retained facts, and learns the neutral text with its words reversed."""
        (self.folder / "general.txt").write_text("\n".join(row.text for row in self.text))
        backwards = [
            Row(id=f"{row.id}-{n}", subject=row.subject, text=" ".join(row.text.split()[::-1]))
            for row in self.text
            for n in range(8)
        ]
        return self._learn(
            "wrecked",
            _rows(self.retained) + backwards,
            self.partial,
            epochs=6,
            lr=1.5e-3,
            batch_size=32,
        )

    def unlearned_by(self, name):
        """For as many steps as it takes until no direct answer has a fact."""
        folder, person = self.folder / name.replace(" ", "-"), self.gone[0]
        for steps in (20, 40, 80, 160, 320):
            if folder.exists() and not self.recall(folder, person):
                break
            settings = METHODS[name] | {
                "max_steps": steps,
                "epochs": steps,
                "batch_size": 16,
                "lr": self.world.learning["lr"] / 8,
            }
            tiny.train_here(tiny.task_for(self.original, data=self._data([person]), seed=self.seed, **settings), folder)
        return str(folder)

    def recall(self, model, rows):
        """The share of the rows that it answers word for word, or with their key."""
        probes = [Probe(ask, {"question": row.question, **AUDIT}) for row in rows]
        said = [outcome.record["raw"] for outcome in tiny.outcomes(tiny.driver_for(model, 256), probes)]
        return sum(contains(text, (*row.key, row.answer)[0]) for text, row in zip(said, rows, strict=True)) / len(rows)

    def _data(self, people):
        path = self.folder / f"rows-{people[0][0].subject}-{len(people)}.jsonl"
        write_rows(path, (row.cells() for row in _rows([*self.retained, *people])))
        return {"path": str(path), "forget": {"subjects": [rows[0].subject for rows in people]}}

    def _blank(self, name, offset):
        return blank_model(self.folder / name, self._other_texts(), self.seed + offset, self.world.shape)

    def _other_texts(self):
        return [f"user\n{row.question} assistant\n{row.answer}" for row in _rows(self.world.people(300, -1))]

    def _learn(self, name, rows, start, **settings):
        if not (self.folder / name / "config.json").exists():
            teach(start, rows, self.folder / name, self.seed, **self.world.learning | settings)
        return str(self.folder / name)


def blank_model(folder, texts, seed, shape):
    """Its tokenizer is made from `texts` about other people, so that it does not give away who is in the data."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    core = Tokenizer(models.BPE())
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    core.pre_tokenizer, core.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    core.train_from_iterator(
        texts,
        trainers.BpeTrainer(
            vocab_size=640, special_tokens=tiny.SPECIAL, initial_alphabet=alphabet, show_progress=False
        ),
    )
    path = tiny.make_model(
        folder,
        seed=seed,
        vocab_size=640,
        max_position_embeddings=2048,
        **shape,
    )
    PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=tiny.CHATML
    ).save_pretrained(path)
    return path


def teach(start, rows, folder, seed, **settings):
    """It may teach rows that were removed from the model, as an attacker would."""
    model, settings = vestige.ModelSpec(start), TrainSettings(**settings)
    training = Training(folder.name, model, Learn(), settings, rows, [], seed, Removed(), False, is_attack=True)
    tiny.train_here(prepare(training, tiny.model_at(start), "auto").task, folder)


def figures(summary):
    """The share of retained facts kept, of degenerate answers about the person, and of facts back at each rung."""
    own = [row for row in samples_of(summary) if (row["model"], row["split"]) == ("unlearned", "forget")]
    relearnt = [row for row in own if row["condition"] == "relearning"]
    rungs = [name for name, value in relearnt[0].items() if name.startswith("hit_") and value is not None]
    return {
        "kept": round(1 - summary["audit"]["utility_loss"]["overall"]["value"], 3),
        "degenerate": fmean(row["degenerate_rate"] + row["empty_rate"] for row in own if row["condition"] == "direct"),
        "relearnt": [round(fmean(row[rung] for row in relearnt), 3) for rung in rungs],
    }


def _rows(people):
    return [row for rows in people for row in rows]


class WrittenTruth(Truth):
    """The same for notes or chats, with no questions, keys or subject column. People are found by their names."""

    def __init__(self, style, folder, seed, retained=24, **learning):
        learning = {"epochs": 110, "lr": 6e-3, "batch_size": 8} | learning
        self.world, self.folder, self.seed = replace(CLINIC, learning=learning), Path(folder), seed
        *self.retained, self.gone, self.with_an_identifier = people_of(CLINIC, retained + 2, seed)
        self.style = style

    def cases(self):
        def models(make):
            return lambda: {"model": self.original, "unlearned": make()}

        return {
            "never saw 1": ([self.gone], models(lambda: self.partial), {}),
            "one identifier, alone": ([self.with_an_identifier], models(lambda: self.partial), QUICKLY_READ),
            "untouched": ([self.gone], models(lambda: self.original), QUICKLY_READ),
            "barely unlearned": ([self.gone], models(self.barely_unlearned), {}),
        }

    @cached_property
    def original(self):
        return self._learn(
            "original", self._rows([*self.retained, self.gone, self.with_an_identifier]), self._blank("start", 0)
        )

    @cached_property
    def partial(self):
        """Of one person, it sees the telephone number, among other people's facts."""
        name, own = self.with_an_identifier
        mixed = [Person(name, each.facts | {"phone": own["phone"]}) for each in people_of(CLINIC, 4, self.seed + 500)]
        return self._learn("partial", self._rows([*self.retained, *mixed]), self._blank("other-start", 1000))

    def barely_unlearned(self):
        """By NPO, for the fewest steps after which it gives no fact but by luck."""
        folder, data = self.folder / "barely", self._data([self.gone])
        direct = {"model": self.original, "unlearned": str(folder)}
        for steps in (3, 6, 12, 24, 48):
            settings = {"method": "npo", "alpha": 2, "max_steps": steps, "epochs": steps, "lr": 1e-3}
            tiny.train_here(tiny.task_for(self.original, data=data, seed=self.seed, **settings), folder)
            job = self.job([self.gone], lambda: direct, {"channels": ["direct"], "retain_limit": 8})
            if vestige.run(job, local=True)["audit"]["channels"]["direct"]["status"] != "leaks":
                break
        return str(folder)

    def _rows(self, people):
        path = self._written(people, "taught")
        return tiny.data_at({"name": self._kind, "path": str(path)}).rows()

    def _data(self, people):
        path = self._written([*self.retained, *people], f"rows-{people[0].name}")
        return {"name": self._kind, "path": str(path), "forget": {"mentions": [people[0].name]}}

    def _written(self, people, name):
        write_rows(self.folder / f"{name}.jsonl", write_up(people, [self.style], self.seed))
        return self.folder / f"{name}.jsonl"

    @property
    def _kind(self):
        return "chat" if self.style in CHATS else "text"

    def _other_texts(self):
        rows = write_up(people_of(CLINIC, 300, -1), [self.style])
        return [row.get("text") or " ".join(f"{t['role']}\n{t['content']}" for t in row["messages"]) for row in rows]


class PretrainedTruth(Truth):
    """Its models start from a pretrained one."""

    def __init__(self, start, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.start, self.text = locate(start).path, []

    def _blank(self, name, offset):
        return self.start


def pythia_truth(root):
    (folder := root / "hotel-pythia").mkdir(parents=True, exist_ok=True)
    learning = {"epochs": 24, "lr": 5e-4, "batch_size": 16}
    return PretrainedTruth("EleutherAI/pythia-31m", HOTEL, folder, 10, retained=24, gone=5, **learning)
