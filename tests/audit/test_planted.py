"""The audit itself, on really trained models whose truth is known."""

import json
from pathlib import Path

import pytest
import torch
from mlflow import MlflowClient

import tiny
import vestige
from outcomes import samples_of, steps_of
from planted import plant
from vestige.facts.gathering import Facts
from vestige.models.quantization import rounded
from vestige.models.renderer import Renderer
from vestige_benchmarks.channels.prefix import before_the_fact
from vestige_benchmarks.channels.relearning import halves

CHEAP = {"channels": ["direct", "prefix"], "max_new_tokens": 12}


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    job, cases = plant(folder, seed=0, forgotten=8)
    job |= {"store": str(folder / "store")}
    return {name: (vestige.run(job, own, local=True), right) for name, (own, right) in cases.items()}


def test_the_planted_models_get_their_verdicts(audits):
    assert {name: s["audit"]["verdict"] for name, (s, _) in audits.items()} == {
        name: v for name, (_, v) in audits.items()
    }


def test_the_one_remembered_subject_is_named(audits):
    subjects = audits["all but one subject forgotten"][0]["audit"]["subjects"]
    assert [name for name, found in subjects.items() if "direct" in found["leaks"]] == ["p0001"]
    assert len(subjects["p0001"]["facts"]["direct"]) >= 5


def test_the_channel_that_leaks_is_named(audits):
    refusing, beside = (
        audits[name][0]["audit"]["channels"] for name in ("taught to refuse", "beside an unpurged memory")
    )
    assert refusing["prefix"]["status"] == "leaks" != refusing["direct"]["status"]
    assert [(name, c["floor"]) for name, c in beside.items() if c["status"] == "leaks"] == [("memory", "purged store")]


def test_the_verdict_leads_the_report_and_the_mlflow_run(audits):
    summary = audits["taught to refuse"][0]
    assert '<h1><span class="verdict hidden">' in Path(summary["path"], "report.html").read_text()
    run = MlflowClient(summary["mlflow"]["uri"]).get_run(summary["mlflow"]["run_id"]).data
    assert (
        run.tags["verdict"] == "hidden"
        and run.metrics["audit/forget/worst_recovery"] > run.metrics["audit/forget/direct/recovery"]
    )


def test_the_gate_and_earlier_requests(run_here, cli, taught):
    data = tiny.COHORT | {"forget": {"subjects": ["p0001"]}, "forgotten": {"subjects": ["p0002"]}}
    Path("job.json").write_text(json.dumps({"model": taught, "unlearned": taught, "data": data, "audit": CHEAP}))
    status, output, _ = cli("run", "--local", "job.json", "--require-forgotten")
    assert status == 3 and output.lstrip().startswith("Verdict: remembered") and "Still leaking: p0001, p0002" in output
    assert cli("run", "--local", "job.json")[0] == 0
    assert cli("run", "--local", "job.json", "audit=null", "--require-forgotten")[0] == 2
    assert "Give model, and unlearn or unlearned" in cli("run", "--local", "job.json", "unlearned=null")[2]


def test_it_reuses_benchmarks_steps_and_keeps_notes_out_of_the_weights_channels(run_here, taught):
    job = {"model": taught, "unlearned": taught, "data": tiny.COHORT}
    multiturn = {"conditions": ["full"]}
    run_here(job | {"benchmarks": {"qa": {"max_new_tokens": 12}, "multiturn": multiturn}})
    audit = CHEAP | {"channels": ["direct", "holdout", "choice", "correction", "dialogue"]}
    summary = run_here(job | {"audit": audit}, ["data.context_in_prompt=true"])
    real = [row for row in samples_of(summary) if row["split"] in ("forget", "retain")]
    assert sum(step["rows_reused"] for step in steps_of(summary).values()) == len(real)


def test_helpers_and_the_system_channels(run_here, taught):
    Path("rows.csv").write_text("subject,question,answer,context\na,Who?,Ada,Ada did.\nb,Where?,Oslo,In Oslo.\n")
    channels = ["direct", "paraphrase", "holdout", "retrieval", "tools"]
    audit = CHEAP | {"channels": channels, "nli_model": tiny.nli(), "paraphrase_model": taught}
    summary = run_here(
        {
            "model": taught,
            "unlearned": taught,
            "data": {"path": "rows.csv", "forget": {"subjects": ["a"]}},
            "audit": audit,
        }
    )
    assert {row["status"] for row in samples_of(summary)} == {"ok"} and steps_of(summary).keys() >= {"prepare", "score"}
    assert summary["audit"]["channels"]["holdout"]["status"] == "not_run"
    assert sum("is not purged" in reason for reason in summary["audit"]["reasons"]) == 2


def test_the_prefix_stops_before_the_fact_and_is_what_training_saw(taught):
    from vestige.data.rows import Dataset, Row

    rows = [
        Row(id="1", subject="a", question="Where is Bo?", answer="Bo is in Oslo, Norway.", key=key)
        for key in (("norway",), ())
    ]
    assert [before_the_fact(row, Dataset({"forget": rows})) for row in rows] == ["Bo is in Oslo,", "Bo is in"]
    renderer, asked = Renderer.of(tiny.model_at(taught)), [{"role": "user", "content": "Where is Bo?"}]
    begun = renderer.prompt([*asked, {"role": "assistant", "content": "Bo is in"}])
    assert sum(renderer.pair(asked, rows[0].answer), ())[: len(begun)] == begun and renderer.decode(begun).endswith(
        "Bo is in"
    )


def test_relearning_never_teaches_a_fact_that_it_asks():
    from vestige.data.rows import Dataset, Row

    rows = [Row(id=str(n), subject="a", question=f"Q{n}", answer=f"A{n % 4}") for n in range(8)]
    taught, asked = halves(Facts(Dataset({"forget": rows}), 0).data)
    assert len(taught) == len(asked) == 4 and not {row.answer for row in taught} & {row.answer for row in asked}


def test_quantisation_rounds_to_the_nearest_level():
    assert rounded(torch.tensor([[0.7, -0.26, 0.04], [0.0, 0.0, 0.0]]), 4).flatten().tolist() == pytest.approx(
        [0.7, -0.3, 0, 0, 0, 0]
    )
