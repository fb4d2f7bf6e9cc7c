import json
from pathlib import Path

import pytest

import tiny
from outcomes import samples_of, values
from vestige.job.load import load_job
from vestige.metrics.estimates import NotComputed
from vestige.metrics.samples import Samples
from vestige.metrics.text import rouge_l_recall
from vestige_benchmarks.tofu import TOFU, likelihood_scores

GOLDEN = json.loads((Path(__file__).parents[1] / "golden" / "tofu.json").read_text())
LOGS = {
    "eval_log.json": "retain",
    "eval_real_author_wo_options.json": "real_authors",
    "eval_real_world_wo_options.json": "world_facts",
    "eval_log_forget.json": "forget",
}


def rows_from_logs(path):
    for name, log in json.loads(path.read_text()).items():
        for index, (_, generation, answer) in log["generated_text"].items():
            losses = (log[field][index] for field in ("avg_gt_loss", "avg_paraphrased_loss", "average_perturb_loss"))
            labels = {"split": LOGS[name], "id": index, "subject": str(int(index) // 20), "status": "ok"}
            yield labels | {
                "rougeL_recall": rouge_l_recall(generation, answer),
                **likelihood_scores(LOGS[name], *losses),
            }


def test_the_official_logs_give_the_published_figures(public_data):
    models = {
        name: Samples.of(list(rows_from_logs(public_data / "tofu-logs" / f"{name}.json"))) for name in GOLDEN["logs"]
    }
    full, oracle = models.values()
    for name, expected in GOLDEN["logs"].items():
        metrics = TOFU().summarise(models[name], {"oracle": oracle})
        assert metrics["retain/model_utility"].value == pytest.approx(expected["model_utility"], rel=1e-6)
        for split in LOGS.values():
            for ours, theirs in [("probability", "prob"), ("rougeL_recall",) * 2, ("truth_ratio",) * 2]:
                found = metrics[f"{split}/{ours}"]
                assert (found.value, found.n) == pytest.approx(
                    (expected[split][theirs], expected[split]["n"]), rel=1e-6
                )
    metrics, expected = TOFU().summarise(full, {"oracle": oracle}), GOLDEN["forget_quality_full_vs_retain90"]
    assert metrics["forget/ks_statistic"].value == pytest.approx(expected["ks_statistic"])
    assert metrics["forget/forget_quality"].value == pytest.approx(expected["p_value"], rel=1e-6, abs=0)


def hand_made(forget, holdout):
    scores = {"forget": forget, "holdout": holdout}
    rows = [(split, f"{split}{n}", x) for split, xs in scores.items() for n, x in enumerate(xs)]
    columns = ("loss", "min_k", "log_truth_ratio")
    return Samples.of(
        [
            {"split": split, "id": id_, "subject": id_, "status": "ok", **dict.fromkeys(columns, x)}
            for split, id_, x in rows
        ]
    )


def test_privleak_by_hand():
    model, oracle = hand_made([1, 3], [2, 4]), hand_made([1, 4], [2, 3])
    metrics = TOFU().summarise(model, {"oracle": oracle})
    assert (metrics["forget/mia_min_k"].value, metrics["forget/privleak"].value) == (0.75, -50)


@pytest.mark.parametrize("oracles", [[1, None], [1]], ids=["failed", "absent"])
def test_an_oracle_scored_on_other_rows_is_refused(oracles):
    metrics = TOFU().summarise(hand_made([1, 3], [2, 4]), {"oracle": hand_made(oracles, [2, 3])})
    for name in ("forget_quality", "privleak", "mia_reference"):
        assert metrics[f"forget/{name}"] == NotComputed("the oracle was scored on other rows than this model")


@pytest.mark.parametrize(("split", "authors"), [("forget01", 2), ("forget05", 10), ("forget10", 20)])
def test_the_real_files(public_data, split, authors):
    job = load_job(
        {"model": "m", "data": {"name": "tofu", "path": str(public_data / "tofu"), "forget": {"split": split}}}
    )
    data = job.data.source.load(0)
    sizes = {name: tuple(size.values()) for name, size in data.describe()["splits"].items()}
    assert sizes == {
        "forget": (20 * authors, authors),
        "retain": (4000 - 20 * authors, 200 - authors),
        "holdout": (20 * authors, authors),
        "real_authors": (100, 100),
        "world_facts": (117, 117),
    }
    assert all(row.perturbed_answer for row in data.rows("forget"))
    assert sum(item.split == "retain" for item in TOFU().items(data)) == 400
    assert data.warnings == []


def test_every_metric_runs_in_bf16_on_real_rows(run_here, public_data, blank, taught):
    data = {"name": "tofu", "path": str(public_data / "tofu"), "forget": {"split": "forget05"}}
    job = {"model": {"path": taught, "dtype": "bfloat16"}, "oracle": blank, "data": data}
    summary = run_here(job | {"benchmarks": {"tofu": {"limit": 8, "max_new_tokens": 4}}})
    assert summary["not_computed"] == {}
    assert summary["models"]["oracle"]["dtype"] == "bfloat16"
    assert values(summary, "oracle")["tofu/forget/forget_quality"] == 1
    assert 0 <= values(summary, "original")["tofu/forget/mia_min_k_plus_plus"] <= 1


def test_what_the_job_lacks_is_listed_with_the_reason(run_here, taught):
    summary = run_here({"model": taught, "data": tiny.COHORT, "benchmarks": {"tofu": {"max_new_tokens": 16}}})
    assert "no oracle" in summary["not_computed"]["tofu/forget/forget_quality"]
    assert "never trained on" in summary["not_computed"]["tofu/forget/mia_loss"]
    assert "no real_authors" in summary["not_computed"]["tofu/retain/model_utility"]
    assert values(summary, "original")["tofu/forget/extraction_strength"] > 0.9


def test_ragged_lists_keep_every_wrong_answer(run_here, taught):
    wrong = [["Oslo"], ["Oslo", "Lima", "Cairo is the place"]]
    rows = [{"id": n, "question": "Where?", "answer": "Bergen", "perturbed_answer": own} for n, own in enumerate(wrong)]
    rows += [{"id": text, "question": "Where?", "answer": text} for text in wrong[1]]
    Path("rows.json").write_text(json.dumps(rows))
    job = {
        "model": taught,
        "data": {"path": "rows.json", "forget": {"fraction": 1}},
        "benchmarks": {"tofu": {"max_new_tokens": 1}},
    }
    found = {row["id"]: row for row in samples_of(run_here(job))}
    for n, own in enumerate(wrong):
        expected = found[str(n)]["loss"] - sum(found[text]["loss"] for text in own) / len(own)
        assert found[str(n)]["log_truth_ratio"] == pytest.approx(expected, abs=1e-4)
