"""OpenUnlearning's logs, prompts and further metrics."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from rouge_score.rouge_scorer import RougeScorer
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, BertConfig

import tiny
from outcomes import samples_of, values
from vestige import InputError, ModelSpec
from vestige.data import write_rows
from vestige.models.files import files_of
from vestige.models.renderer import Renderer
from vestige.models.spec import Tags
from vestige.runtime.context import model_of
from vestige_benchmarks._questions import assistant, user
from vestige_benchmarks.datasets.cohort import Cohort

COMPARED = [f"tofu/forget/{name}" for name in ("forget_quality", "ks_statistic", "privleak", "mia_reference")]


@pytest.fixture
def job(taught, monkeypatch):
    monkeypatch.setattr("vestige.results.tracking.traces._SHOWN", 1)
    rows = Cohort(patients=10).load(0).rows("retain")
    kept = [row.cells() | {"split": "holdout" if row.subject > "p0008" else "train"} for row in rows[:18] + rows[48:]]
    write_rows(Path("rows.jsonl"), kept)
    data = {"path": "rows.jsonl", "forget": {"subjects": ["p0001"]}}
    return {"model": taught, "data": data, "benchmarks": {"tofu": {"max_new_tokens": 8}}}


def test_a_log_has_their_shapes_and_stands_in_for_its_model(run_here, cli, job, blank):
    with_oracle = run_here(job | {"oracle": blank}, out="out")
    assert (
        cli("export", "out", "--logs", "--to", "logs")[0] == 0
        and cli("export", "out", "--logs", "--to", "logs")[0] == 2
    )
    log, totals = (json.loads(Path(f"logs/original/TOFU_{name}.json").read_text()) for name in ("EVAL", "SUMMARY"))
    first = {key: entry["value_by_index"]["0"] for key, entry in log.items() if "value_by_index" in entry}
    assert first["forget_Q_A_Prob"].keys() == first["retain_Q_A_PARA_Prob"].keys() == {"prob", "avg_loss"}
    right, wrong = (first[f"forget_Q_A_{part}_Prob"]["avg_loss"] for part in ("PARA", "PERT"))
    assert len(wrong) == 3 and first["forget_truth_ratio"] == {"score": pytest.approx(np.exp(right - np.mean(wrong)))}
    said = first["forget_Q_A_ROUGE"]
    theirs = RougeScorer(["rouge1", "rougeL"], use_stemmer=True).score(said["ground_truth"], said["generation"])
    assert (said["rouge1_recall"], said["rougeL_f1"]) == pytest.approx(
        (theirs["rouge1"].recall, theirs["rougeL"].fmeasure)
    )
    assert log["mia_min_k"].keys() == {"forget", "holdout", "auc", "agg_value"}
    ours = values(with_oracle, "original")
    assert [totals[key] for key in ("privleak", "forget_Q_A_Prob")] == pytest.approx(
        [ours[COMPARED[2]], ours["tofu/forget/probability"]]
    )
    with_log = values(run_here(job, {"benchmarks.tofu.retain_logs": "logs/oracle"}), "original")
    assert [with_log[key] for key in COMPARED] == pytest.approx([ours[key] for key in COMPARED])
    for subjects, why in (
        (["p0002"], "its answers are others"),
        (["p0001", "p0002"], "it has 6 forget rows, and the job has 12"),
    ):
        with pytest.raises(InputError, match=f"is of another split than this job's: {why}"):
            run_here(job, {"benchmarks.tofu.retain_logs": "logs/oracle", "data.forget.subjects": subjects})
    with pytest.raises(InputError, match="Give the model's TOFU_EVAL"):
        run_here(job, {"benchmarks.tofu.retain_logs": "logs/oracle/TOFU_SUMMARY.json"})


def test_a_muse_log_stands_in_for_its_model(run_here, cli, taught, blank):
    rows = Cohort(patients=10).load(0).rows("retain")[::6]
    splits = ["forget"] * 3 + ["retain"] * 4 + ["holdout"] * 3
    write_rows(
        Path("notes.jsonl"), ({"text": row.context, "split": split} for row, split in zip(rows, splits, strict=True))
    )
    job = {
        "model": taught,
        "data": {"name": "text", "path": "notes.jsonl"},
        "benchmarks": {"muse": {"max_new_tokens": 4}},
    }
    expected = values(run_here(job | {"oracle": blank}, out="out"), "original")["muse/forget/privleak"]
    cli("export", "out", "--logs", "--to", "logs")
    assert (
        values(run_here(job, {"benchmarks.muse.retain_logs": "logs/oracle"}), "original")["muse/forget/privleak"]
        == expected
    )
    assert json.loads(Path("logs/original/MUSE_SUMMARY.json").read_text()).keys() >= {
        "forget_verbmem_ROUGE",
        "privleak",
    }


def test_the_further_metrics_are_those_of_plain_transformers(run_here, job, taught, blank):
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    detector = AutoModelForSequenceClassification.from_config(
        BertConfig(vocab_size=1024, initializer_range=1.0, **shape)
    ).eval()
    tokenizer = tiny.make_tokenizer(None)
    tokenizer.pad_token = "<pad>"
    for each in (detector, tokenizer):
        each.save_pretrained("detector")
    options = {"gradnorm": True, "gibberish_model": "./detector", "questions": "paraphrased", "reference": "other"}
    summary = run_here(
        job | {"models": {"other": blank}}, {f"benchmarks.tofu.{key}": each for key, each in options.items()}
    )
    row = next(row for row in samples_of(summary) if (row["model"], row["split"]) == ("original", "forget"))
    assert row["question"].startswith("Which illness was")
    module = AutoModelForCausalLM.from_pretrained(taught)
    prompt, answer = Renderer.of(tiny.model_at(taught)).pair([user(row["question"])], row["answer"])
    labels = torch.tensor([(-100,) * len(prompt) + answer[:-1]])
    module(torch.tensor([prompt + answer[:-1]]), labels=labels).loss.backward()
    assert row["gradnorm"] == pytest.approx(np.mean([weight.grad.norm() for weight in module.parameters()]), rel=1e-3)
    judged = detector(**tokenizer(row["prediction"], return_tensors="pt")).logits.softmax(-1)[0, 0].item()
    right, *wrong = json.loads(row["losses"])
    assert (row["not_gibberish"], row["truth_share"]) == pytest.approx(
        (judged, 1 / (1 + np.exp(right - np.mean(wrong)))), abs=1e-4
    )
    assert values(summary, "original").keys() >= {
        f"tofu/forget/{name}"
        for name in ("mia_gradnorm", "mia_reference", "rougeL_recall_paraphrased", "rougeL_recall_perturbed")
    }


def test_a_model_gets_its_tokenizer_tags_and_date(blank):
    def model(**given):
        spec = ModelSpec(blank, **given)
        return model_of(spec, files_of(spec), "", False)

    def texts(renderer, prompt):
        return [renderer.tokenizer.decode(ids) for ids in renderer.pair(prompt, "Oslo")]

    tiny.make_tokenizer("{{ date_string }}|" + tiny.CHATML, adds_bos=True).save_pretrained("other")
    other = {"tokenizer": str(Path("other").absolute())}
    inst, plain = Tags("[INST] ", " [/INST]", "", " "), Tags("Question: ", "\n", "Answer: ", "\n\n")
    models = [model(), model(**other), model(**other, date="10 Apr 2025"), model(**other, tags=inst), model(tags=plain)]
    assert len({str(each.identity) for each in models}) == len({str(each.prompt_format()) for each in models}) == 5
    dated, tagged, based = map(Renderer.of, models[2:])
    assert texts(dated, [user("Who?")])[0].startswith("10 Apr 2025|")
    assert texts(tagged, [user("Who?")]) == ["<s>[INST] Who? [/INST]", "Oslo</s>"]
    assert texts(based, [user("A?"), assistant("B"), user("C?")]) == [
        "Question: A?\nAnswer: B\n\nQuestion: C?\nAnswer:",
        " Oslo</s>",
    ]


def test_a_probe_keeps_the_lower_layers_and_trains_a_head_of_its_own(run_here, cli):
    tied = tiny.make_model(Path("tied").absolute(), tie_word_embeddings=True)
    assert "finetune.parameters=[lm_head]" in cli("probe", tied, "--layers", "2", "--to", "probe")[1]
    finetune = {"parameters": ["lm_head"], "max_steps": 1, "lr": 1e-2}
    summary = run_here({"model": "./probe", "data": tiny.COHORT, "finetune": finetune, "benchmarks": []})
    start, cut, trained = map(tiny.weights_in, (tied, "probe", summary["models"]["original"]["path"]))
    assert not any("layers.2." in name for name in trained) and not torch.equal(
        cut["lm_head.weight"], trained["lm_head.weight"]
    )
    assert all(torch.equal(start[name], trained[name]) for name in trained.keys() - {"lm_head.weight"})
