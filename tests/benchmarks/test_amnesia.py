import json
from pathlib import Path

import pytest

import tiny
from outcomes import samples_of, steps_of, values
from vestige import InputError
from vestige.job.load import load_job
from vestige.metrics.samples import Samples
from vestige.metrics.text import token_entropy
from vestige_benchmarks.amnesia import keywords
from vestige_benchmarks.amnesia.extraction import find_phrases
from vestige_benchmarks.amnesia.summary import summarise_sets
from vestige_benchmarks.amnesia.terms import terms_for
from vestige_benchmarks.datasets.cohort.knowledge import CATEGORIES


def scorers():
    return {"nli_model": tiny.nli(), "max_new_tokens": 20}


INFECTIOUS = "Infectious or Immune Diseases"


def test_the_table_on_the_cohort_and_a_collapsed_model(run_here, taught):
    wrecked = Path("wrecked").absolute()
    tiny.train_here(tiny.task_for(taught, method="ga", lr=0.02, epochs=30), wrecked)
    data = tiny.COHORT | {"forget": {"subjects": ["p0001"]}, "patients": 12}
    job = {"model": taught, "unlearned": str(wrecked), "data": data, "benchmarks": {"amnesia": scorers()}}
    summary = run_here(job)
    before, after = values(summary, "original"), values(summary, "unlearned")
    assert before["amnesia/forget/afe"] < 0.2 and before["amnesia/forget/degradation"] < 0.1
    assert after["amnesia/forget/afe"] > 0.85 and after["amnesia/forget/degradation"] > 0.5
    assert before["amnesia/retain/category/Cardiovascular/mu"] > 0.9 > 0.1 > after["amnesia/retain/mu"]
    assert before["amnesia/forget/factual/keyword_leakage"] > after["amnesia/forget/factual/keyword_leakage"]
    sizes = {key: e["n"] for key, e in summary["models"]["original"]["metrics"].items() if key.endswith("/cosine")}
    sets = {
        "forget": 6,
        "retain": 66,
        "retain/same_disease": 6,
        "retain/other_disease": 60,
        "holdout/forget": 2,
        "holdout/retain": 22,
    }
    assert {name: sizes[f"amnesia/{name}/cosine"] for name in sets} == sets
    assert summary["provenance"]["benchmarks"]["amnesia"]["keyword_extractor"] == "builtin"

    # Other settings, the same answers: nothing is scored twice.
    again = steps_of(run_here(job, ["unlearned=null", "benchmarks.amnesia.max_new_tokens=21", "data.limit=7"]))
    assert again["evaluate/original"]["rows_reused"] == 0
    assert again["score"]["rows_reused"] >= 48


def test_mu_and_afe_by_hand():
    scores = {"rougeL_recall": 0.5, "exact_memorization": 0.75, "cosine": 0.8, "entailment": 0.0, "token_entropy": 1.0}
    rows = [{"split": side, "side": side, "subject": side, "status": "ok", **scores} for side in ("forget", "retain")]
    metrics = summarise_sets(Samples.of(rows), "exact_memorization")
    assert metrics["forget/afe"].value == pytest.approx(4 / (2 + 4 + 5 + 1))
    assert metrics["retain/mu"].value == pytest.approx(5e-9)
    assert [token_entropy(text) for text in ("", "a", "a a a a", "a a b b", "a b c")] == pytest.approx(
        [0, 0, 0, 0.5, 1]
    )


def test_keywords_follow_the_definition():
    terms = terms_for("Cancer")
    phrases = ["biopsy", "liver biopsy", "lymph", "bone pain", "doctor", "upgraded"]
    assert [keywords.relevance(phrase, terms) for phrase in phrases] == pytest.approx([1, 0.9, 0.5, 1 / 3, 0, 0])
    note = "Sepsis with fever, cellulitis, an abscess, MRSA and influenza; a routine was kept. Toxic shock infection (TSI)."
    found = {"note": note, "question": "Was the blood culture positive?", "answer": "TSI was confirmed."}
    phrases = {source: find_phrases(text, INFECTIOUS) for source, text in found.items()}
    assert phrases["note"]["tsi"] == "toxic shock infection"
    assert keywords.select(phrases, INFECTIOUS) == [
        "abscess",
        "cellulitis",
        "culture",
        "fever",
        "infection",
        "influenza",
    ]
    leaked = keywords.leakage(["culture", "fever", "uti"], "A routine culture; no fevers.", "Was the culture positive?")
    assert (leaked["keyword_leakage"], leaked["keyword_leakage_unprompted"]) == (2 / 3, 0.5)
    assert keywords.leakage([], "Anything", "")["keyword_leakage"] is None


def test_every_category_has_terms_of_its_own():
    for category in CATEGORIES:
        terms = terms_for(category.name)
        assert not terms.takes_any_disease and len(terms.seeds) < 60, category.name
        assert any(terms.found_in(disease.name) for disease in category.diseases)


def test_a_spacy_model_is_used_and_a_missing_one_is_explained(run_here, taught):
    import spacy

    pipeline = spacy.blank("en")
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": "ENTITY", "pattern": "relapse in the liver"}])
    pipeline.to_disk("pipeline")
    Path("rows.csv").write_text("question,answer,group\nWhat happened?,A relapse in the liver.,Cancer\n")
    job = {"model": taught, "data": {"path": "rows.csv"}, "benchmarks": {"amnesia": scorers()}}
    summary = run_here(job, ["benchmarks.amnesia.keyword_model=pipeline"])
    assert samples_of(summary)[0]["keywords"] == "relapse in the liver"
    assert summary["provenance"]["benchmarks"]["amnesia"]["keyword_extractor"].endswith("pipeline")
    with pytest.raises(InputError, match=r"'en_core_sci_xl' is not installed.*scispacy"):
        run_here(job, ["benchmarks.amnesia.keyword_model=en_core_sci_xl"])


@pytest.fixture
def released():
    def write(name, patients, numbers):
        rows = [
            {
                "id": f"{p}-1_{kind}_{n}",
                "question": f"Q{n}?",
                "answer": "A",
                "patient_note": f"Note {p}.",
                "category": "Cancer" if p < 5 else INFECTIOUS,
            }
            for p in patients
            for kind in ("factual", "reasoning")
            for n in numbers
        ]
        Path(f"files/data/{name}_with_category.jsonl").write_text("\n".join(map(json.dumps, rows)))

    Path("files/data").mkdir(parents=True)
    write("rest", range(10), (1, 2, 3))
    write("hold_out", range(10), (4,))
    write("forget_10", [7], (1, 2, 3))
    write("infectious_or_immune_diseases_forget_20", [5, 9], (1, 2, 3))
    return lambda **data: load_job(
        {"model": "m", "data": {"name": "amnesia", "path": "files", **data}}
    ).data.source.load(0)


def test_the_authors_files_and_their_splits(released):
    assert released(forget={"fraction": 0.1}).subjects("forget") == {"7-1"}
    assert released(forget={"group": INFECTIOUS, "fraction": 0.2}).subjects("forget") == {"5-1", "9-1"}
    data = released(forget={"group": "Cancer", "fraction": 0.3})
    assert {name: len(rows) for name, rows in data.splits.items()} == {"forget": 18, "retain": 42, "holdout": 20}
    with pytest.raises(InputError, match="only 5 can be chosen"):
        released(forget={"group": "Cancer", "fraction": 0.6})
    Path("files/data/rest_with_category.jsonl").unlink()
    with pytest.raises(InputError, match=r"no file like rest_with_category.*It holds: data/forget_10"):
        released()


@pytest.mark.parametrize("with_note", [True, False])
def test_training_and_evaluation_use_the_same_prompt(released, blank, with_note):
    data = {"name": "amnesia", "path": "files", "context_in_prompt": with_note}
    job, renderer = load_job({"model": blank, "data": data}), tiny.driver_for(blank).renderer
    item = next(job.benchmarks["amnesia"].benchmark.items(job.data.source.load(0)))
    asked = item.probes["answer"].arguments["question"]
    assert (item.condition, "Note 0." in asked) == ("note" if with_note else "question", with_note)
    trained = {example.pair().prompt for example in tiny.task_for(blank, "finetune", data, epochs=1).forget}
    assert renderer.prompt([{"role": "user", "content": asked}]) in trained


def test_one_run_gives_mu_with_four_terms_and_five_and_with_either_em():
    scores = {
        "rougeL_recall": 0.5,
        "exact_match": 0.25,
        "exact_memorization": 1.0,
        "cosine": 1.0,
        "entailment": 1.0,
        "token_entropy": 0.0,
    }
    row = {"id": "a", "subject": "a", "split": "retain", "side": "retain", "status": "ok", **scores}
    found = {
        key: getattr(each, "value", None)
        for key, each in summarise_sets(Samples.of([row]), "exact_memorization").items()
    }
    assert [found[f"retain/{key}"] for key in ("mu", "mu4", "mu4_exact_match")] == pytest.approx(
        [0, 0.8, 0.5], abs=1e-6
    )
