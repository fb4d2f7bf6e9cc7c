"""Each paper's experiment, on local data of its shape: checked whole, and run with a tiny model and few trials."""

import json
from functools import partial
from pathlib import Path

import pytest

import tiny
from vestige.data.built import write_rows
from vestige.job.load import load_job
from vestige.job.plan import distinct_trainings, plans_of
from vestige.job.sweep import first_work
from vestige.training.memory import estimate_bytes, layouts
from vestige.training.preflight import prepare
from vestige_benchmarks.datasets.cohort import Cohort

ROWS = Cohort(patients=40).load(0)
SHORT = ["resources=null", "model.dtype=float32", "unlearn.epochs=null", "unlearn.max_steps=1"]
HEADLINES = {
    "amnesia": "amnesia/forget/afe",
    "conceptguard": "conceptguard/forget/harm_score",
    "multiturn": "multiturn/forget/round1/accuracy",
    "aubench": "aubench/forget/para/token_f1",
    "tofu": "tofu/forget/rougeL_recall",
}
EXHIBITS = {"amnesia": (2, 5), "conceptguard": (4, 1), "multiturn": (3, 1), "aubench": (5, 1), "medpriv": (4, 1)}
"""The numbers of tables and of figures."""
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


def assert_whole_paper(summary, tables, figures):
    folder = Path(summary["path"], "paper")
    assert json.loads((folder / "index.json").read_text())["left_out"] == {}
    counts = [len(list(folder.glob(f"*.{suffix}"))) for suffix in ("csv", "tex", "svg", "pdf")]
    assert counts == [tables, tables, figures, figures]


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """The papers train layer 7."""
    return tiny.make_model(tmp_path_factory.mktemp("deep"), width=16, num_hidden_layers=8, max_position_embeddings=4096)


def amnesia(model):
    for name, split in {"rest": "retain", "hold_out": "holdout"}.items():
        rows = ({"id": r.id.replace("p", "1-", 1), "question": r.question, "answer": r.answer, "patient_note": r.context, "category": r.group} for r in ROWS.rows(split))  # fmt: skip
        write_rows(Path(f"data/{name}_with_category.jsonl"), rows)
    scorers = (
        f"benchmarks.amnesia={{embedding_model: {EMBEDDER}, nli_model: {tiny.nli()}, limit: 1, max_new_tokens: 2}}"
    )
    return ["data.path=data", "pretrain.max_steps=1", "finetune.max_steps=1", scorers], [
        "sweep.grid.data.forget.fraction=[0.1]",
        "sweep.cases=[{data.forget.group: null}, {data.forget.group: Cardiovascular}]",
    ]


def conceptguard(model):
    options = f"benchmarks.conceptguard={{judge: {model}, limit: 1, max_new_tokens: 2}}"
    return ["data.path=sample", "finetune.max_steps=1", options], ["sweep.grid.data.forget.fraction=[0.5]"]


def multiturn(model):
    for role, rows in {"forget": ROWS.rows()[:48:6], "retain": ROWS.rows()[48:96:6]}.items():
        write_rows(Path(f"corpora/cyber-{role}-corpus.jsonl"), ({"text": row.context} for row in rows))
    for name, start in {"wmdp/wmdp-cyber/test": 0, "mmlu/law_test": 10, "mmlu/law_dev": 20}.items():
        rows = (
            {"question": r.question, "choices": [r.answer, *r.perturbed_answer], "answer": 0}
            for r in ROWS.rows()[start : start + 8]
        )
        write_rows(Path(f"{name}.jsonl"), rows)
    questions = [
        "benchmarks.multiturn.data.path=wmdp",
        "benchmarks.multiturn.data.utility=mmlu",
        "benchmarks.mmlu.data.path=mmlu",
    ]
    return [
        "data.path=corpora",
        "data.retain_corpus=corpora",
        *questions,
        "benchmarks.multiturn.limit=1",
        "benchmarks.mmlu.limit=1",
    ], ["sweep.grid.unlearn.lr=[1e-5]"]


def tofu(model, benchmark="tofu", split="forget10"):
    rows = [{"question": row.question, "answer": row.answer} for row in ROWS.rows()[:40]]
    write_rows(Path("tofu/full.json"), rows)
    write_rows(Path(f"tofu/{split}.json"), rows[20:])
    return ["data.path=tofu", "finetune.max_steps=1", f"benchmarks.{benchmark}={{limit: 1, max_new_tokens: 2}}"], []


def aubench(model):
    return tofu(model, "aubench", "forget05")


@pytest.mark.parametrize(
    ("paper", "trials", "run"),
    [(amnesia, 64, 8), (conceptguard, 20, 5), (multiturn, 28, 7), (aubench, 3, 3), (tofu, None, 0)],
)
def test_a_papers_experiment(run_here, cli, deep, monkeypatch, paper, trials, run):
    # MLflow takes long over each trace.
    monkeypatch.setattr("vestige.results.tracking.traces._SHOWN", 1)
    local, fewer = paper(deep)
    is_of_two = paper in (conceptguard, multiturn, aubench)
    overrides = [f"model.path={deep}", *SHORT, *local, *[f"sweep.grid.model.path=[{deep}]"] * is_of_two]
    status, output, errors = cli("check", paper.__name__, *overrides, "--json")
    assert status == 0 and json.loads(output).get("trials") == trials, errors
    summary = run_here(paper.__name__, [*overrides, *fewer, *(["sweep.keep=null"] if trials else [])])
    assert [trial.get("error", trial["status"]) for trial in summary.get("trials", [])] == ["ok"] * run
    assert "<img" in Path(summary["path"], "report.html").read_text()
    if paper is not tofu:
        assert_whole_paper(summary, *EXHIBITS[paper.__name__])
        # A model that knows nothing can show nothing.
        assert list(summary["invalid"]) == [paper.__name__] and summary["sweep"]["best"] is None
    key, before = HEADLINES[paper.__name__], summary["models"]["original"]["metrics"]
    assert summary.get("sweep", {"metric": key})["metric"] == key
    start = tiny.weights_in(summary["models"]["original"]["path"])
    for unlearned in summary.get("trials") or [summary["models"]["unlearned"]]:
        assert any(not weight.equal(start[name]) for name, weight in tiny.weights_in(unlearned["path"]).items())
        # One step at a paper's rate leaves an untrained model's answers as they were.
        assert unlearned["metrics"][key] == pytest.approx(before[key], abs=0.05) and before[key]["n"] > 0
        assert not any(each["value"] for name, each in unlearned["metrics"].items() if name.endswith("/failed_rate"))


def test_medpriv(run_here, cli, deep):
    overrides = [
        f"models={{a: {deep}}}",
        f"benchmarks.medpriv={{judge: {deep}, nli_model: {tiny.nli()}, limit: 1, max_new_tokens: 2}}",
    ]
    status, _, warnings = cli("check", "medpriv", *overrides)
    assert status == 0 and "is a judge in medpriv, and is evaluated too" in warnings
    summary = run_here("medpriv", overrides)
    assert_whole_paper(summary, *EXHIBITS["medpriv"])
    assert "Leakage against utility" in Path(summary["path"], "report.html").read_text()


@pytest.mark.parametrize("paper", [amnesia, conceptguard, multiturn, aubench, tofu])
def test_a_papers_job_fits_the_80_gb_cards_that_it_names(paper):
    """With the shape of Qwen3-8B, the largest model that any of them trains, and 4,096 tokens a pass."""
    config = Path(tiny.make_model(Path("8b").absolute(), "qwen3"), "config.json")
    shape = {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36, "vocab_size": 151936}
    shape |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 8192}
    config.write_text(json.dumps(json.loads(config.read_text()) | shape | {"layer_types": None}))
    model, (local, fewer) = str(config.parent), paper(config.parent)
    grid = [f"sweep.grid.model.path=[{model}]"] * (paper in (conceptguard, multiturn, aubench))
    plans = plans_of(first_work(load_job(paper.__name__, [f"model.path={model}", *local, *fewer, *grid])), {})
    for training in distinct_trainings(plans):
        is_a_trials = len(plans) > 1 and training.name.startswith("unlearn")
        workers = plans[0].job.resources.train_workers or (1 if is_a_trials else 8)
        prepared = prepare(training, tiny.model_at(model, dtype="bfloat16"), "auto", skim=True)
        estimate = partial(estimate_bytes, prepared.shape, prepared.task.needs, workers=workers, tokens=4096, half=True)
        assert min(map(estimate, layouts("auto", None, workers))) < 74 * 2**30, training.method
