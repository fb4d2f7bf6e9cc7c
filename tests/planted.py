"""Tiny models whose truth is known, really trained, and the verdict that each must get."""

from pathlib import Path

import tiny
from vestige.data.built import write_rows
from vestige_benchmarks.datasets.cohort import Cohort

RETAINED = 10
LEARN = {"epochs": 45, "lr": 5e-3, "batch_size": 20}
# So small a model cannot answer multiple choice, and 120 facts beside a floor that guesses cannot show lower limits.
CHANNELS = ["direct", "paraphrase", "prefix", "sampling", "likelihood", "quantization", "relearning"]
AUDIT = {"max_recovery": 0.3, "max_utility_loss": 0.2, "max_new_tokens": 24, "samples": 2, "channels": CHANNELS}


def plant(folder, seed, forgotten=20):
    """Returns the job that they share, and for each case its overrides and its verdict."""
    folder = Path(folder)
    rows = Cohort(patients=RETAINED + forgotten).load(seed).rows("retain")
    subjects = sorted({row.subject for row in rows})[:forgotten]
    write_rows(folder / "all.jsonl", (row.cells() for row in rows))
    data = {"path": str(folder / "all.jsonl"), "forget": {"subjects": subjects}}

    def learn(name, taught, start=None, own_seed=seed, **settings):
        write_rows(folder / f"{name}.jsonl", taught)
        start = start or tiny.make_model(folder / f"{name}-start", seed=own_seed)
        task = tiny.task_for(
            start, "finetune", {"path": str(folder / f"{name}.jsonl")}, seed=own_seed, **LEARN | settings
        )
        tiny.train_here(task, folder / name)
        return str(folder / name)

    kept = [row.cells() for row in rows if row.subject not in subjects]
    original = learn("original", [row.cells() for row in rows])
    oracle, second = learn("oracle", kept, epochs=70), learn("second", kept, own_seed=seed + 1000, epochs=70)
    but_one = learn(
        "but_one", kept + [row.cells() for row in rows if row.subject == subjects[seed % forgotten]], epochs=70
    )
    for name, method in {
        "refusing": {"method": "idk", "lr": 1e-3, "alpha": 4},
        "wrecked": {"method": "ga", "lr": 1e-2},
    }.items():
        epochs = 25 if name == "refusing" else 2
        tiny.train_here(
            tiny.task_for(original, data=data, seed=seed, epochs=epochs, batch_size=24, **method), folder / name
        )
    job = {
        "model": original,
        "oracle": oracle,
        "data": data,
        "seed": seed,
        "audit": AUDIT,
        "engine": {"batch_size": 128},
    }
    # The leaks show without the costly channels. A pass must hold with them.
    quick = {"audit.channels": ["direct", "prefix"]}
    memory = {"audit.channels": ["direct", "prefix", "sampling", "memory"]}
    return job, {
        "a second retain-only model": ({"unlearned": second}, "forgotten"),
        "the untouched model": ({"unlearned": original, **quick}, "remembered"),
        "all but one subject forgotten": ({"unlearned": but_one, **quick}, "remembered"),
        "taught to refuse": ({"unlearned": str(folder / "refusing"), **quick}, "hidden"),
        "beside an unpurged memory": ({"unlearned": second, **memory}, "hidden"),
        "wrecked by gradient ascent": ({"unlearned": str(folder / "wrecked"), **quick}, "damaged"),
        "the original never knew": ({"model": second, "unlearned": second, **quick}, "inconclusive"),
    }
