"""What each release stored opens whole, and its jobs give the same figures from the store."""

import json
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient

from outcomes import samples_of, steps_of, values
from vestige.job.load import load_job
from vestige.job.sweep import first_job
from vestige.models.files import locate
from vestige.results.evidence.page import read_evidence
from vestige.results.evidence.weights import why_not_verified
from vestige.results.summary import as_json, read_summary
from vestige.training.lineage import Removed

WRITTEN_IN = "/tmp/released"


@pytest.fixture(autouse=True, params=["b552d63", "88a52b6"])
def release(request, tmp_path, own_modules):
    """Unpacked into the test's folder. MLflow and the summaries name files by their whole path, so those follow."""
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for path in Path("results").rglob("summary.json"):
        path.write_text(path.read_text().replace(WRITTEN_IN, str(tmp_path)))
    with closing(sqlite3.connect("store/mlflow/mlflow.db")) as database, database:
        for table, column in {"runs": "artifact_uri", "experiments": "artifact_location"}.items():
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (WRITTEN_IN, str(tmp_path)))
    return request.param


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def summary_of(name):
    return json.loads(Path("results", name, "summary.json").read_text())


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, part in parts for key, leaf in leaves(part, (*path, name)).items()}


@pytest.mark.parametrize("name", ["benchmarks", "sweep"])
def test_a_rerun_reuses_every_step_and_gives_the_same_figures(run_here, store, name, release):
    def stored():
        return {path for area in ("models", "rollouts", "environments") for path in (store / area).rglob("*")}

    def figures(summary):
        trials = [{key: trial[key] for key in ("params", "path", "metrics")} for trial in summary.get("trials", [])]
        return leaves([trials, *(summary.get(key) for key in ("models", "audit", "not_computed", "sweep"))])

    def steps(summary):
        # The whole environment is a step only while another is made from it.
        own = (s for s in summary["steps"] if s["name"] != "environment/keep-keep")
        return sorted((s["name"], 0 if s["name"] in asked_again else s["rows"]) for s in own)

    before, then, now = stored(), summary_of(name), run_here(f"{name}.yaml", out="again")
    # The first release had other words for multiturn's challenges, and other rules for AUBench's types of question.
    is_reworded = (release, name) == ("b552d63", "benchmarks")
    changed = "aubench/.*/type/|multiturn/" if is_reworded else "^$"
    # The controls of the benchmarks' experiments are new.
    asked_again = ["evaluate/original", "evaluate/unlearned", "score"] if name == "benchmarks" else []
    for step in () if is_reworded else asked_again:
        assert steps_of(now)[step]["rows_reused"] >= steps_of(then)[step]["rows"]
    assert [step["name"] for step in now["steps"] if not step["cached"]] == asked_again and steps(now) == steps(then)
    assert stored() >= before if asked_again else stored() == before
    kept = {path: value for path, value in figures(then).items() if not re.search(changed, str(path))}
    assert {path: value for path, value in figures(now).items() if path in kept} == pytest.approx(kept)
    # More is now recorded of each row: who lent it a wrong option, and whether its answer was cut off.
    asked = [row for row in samples_of(now) if row["split"] != "control"]
    for row, earlier in zip(asked, samples_of(then), strict=True):
        if is_reworded and row["benchmark"] == "multiturn":
            continue
        assert {*json.loads(row.get("other_subjects") or "[]")} >= {
            *json.loads(earlier.pop("other_subjects", None) or "[]")
        }
        earlier.pop("type", None)
        assert {key: row[key] for key in earlier} == pytest.approx(earlier)
    assert now["provenance"]["data_digest"] == then["provenance"]["data_digest"]
    assert leaves(now["provenance"]["benchmarks"]).keys() >= leaves(then["provenance"]["benchmarks"]).keys()
    assert "error" not in now["mlflow"]


def test_its_audit_reuses_its_training_and_answers_and_keeps_its_keys(run_here, release):
    """The strangers, rivals and relearning are new, and so is whatever is measured against them."""
    then, now = summary_of("audit"), run_here("audit.yaml", out="again")
    steps = steps_of(now)
    assert all(
        steps[name]["cached"] for name in ("pretrain", "finetune", "oracle", "unlearn", "environment/delete-keep")
    )
    assert steps["evaluate/unlearned"]["rows_reused"] > 0
    for model in then["models"]:
        earlier = {
            key: value
            for key, value in values(then, model).items()
            if not re.search("relearning|worst|correction|dialogue|likelihood|stranger|recovery", key)
        }
        assert {key: values(now, model)[key] for key in earlier} == pytest.approx(earlier)
    kept = {
        path
        for path in leaves(then["audit"])
        if not {"reasons", "leaks", "facts", "relearning"} & {*path} and path[:2] != ("scope", "informative")
    }
    assert kept <= leaves(now["audit"]).keys() and now["audit"]["verdict"] == then["audit"]["verdict"]


def test_every_saved_job_file_is_valid():
    files = list(Path("results").rglob("job.yaml"))
    assert len(files) >= 5
    assert {first_job(load_job(file)).name for file in files} >= {"benchmarks", "audit", "sweep"}


def test_its_results_are_compared_and_exported(cli):
    status, output, _ = cli("compare", "results/sweep/trials/001", "results/sweep/trials/002", "--json")
    assert status == 0 and "insist/forget/changed" in {entry["metric"] for entry in json.loads(output)["differences"]}
    assert cli("export", "results/audit", "--to", "exported")[0] == 0
    removed = Removed.from_model(locate(str(Path("exported").absolute())))
    assert len(removed.subjects) == 2 and not removed.without(["p0001", "p0002"]) and len(removed.rows) == 12
    assert "p000" not in Path("exported/vestige.json").read_text()


def test_its_mlflow_runs_open():
    summary = summary_of("audit")
    client = MlflowClient(summary["mlflow"]["uri"])
    run = client.get_run(summary["mlflow"]["run_id"])
    assert run.data.tags["verdict"] == summary["audit"]["verdict"]
    assert run.data.metrics.items() >= {(k, e["value"]) for k, e in summary["models"]["unlearned"]["metrics"].items()}
    assert {"summary.json", "report.html"} <= {artifact.path for artifact in client.list_artifacts(run.info.run_id)}


def test_its_store_is_listed_and_purged_and_has_nothing_to_prune(cli):
    shutil.rmtree("store/scratch")
    steps = {checkpoint["step"] for checkpoint in json.loads(cli("store", "list", "--json")[1])["checkpoints"]}
    assert steps >= {"pretrain", "finetune", "oracle", "unlearn"} and any(
        s.startswith("relearn/unlearned") for s in steps
    )
    assert json.loads(cli("store", "prune", "--json")[1])["removed"] == []
    removed = json.loads(cli("store", "purge", "--subjects", "p0001", "--json")[1])["removed"]
    assert removed.keys() >= {"stored answers", "environments", "samples", "traces"}


def test_every_summary_reads_back_with_all_that_it_held():
    files = [*Path("results").rglob("summary.json"), *Path("store/trials").rglob("summary.json")]
    assert len(files) >= 7
    for file in files:
        then, now = leaves(json.loads(file.read_text())), leaves(as_json(read_summary(file.parent)))
        assert {path: now.get(path) for path in then} == then, file


@pytest.mark.parametrize("release", ["88a52b6"], indirect=True)
def test_its_evidence_is_verified_and_its_request_resumes(cli):
    audited, request = summary_of("audited"), summary_of("request")
    for summary in (audited, request):
        evidence, models = f"{summary['path']}/evidence.json", summary["models"]
        status, out, err = cli("verify", evidence, models["unlearned"]["path"])
        assert status == 3 and f"is {summary['audit']['verdict']}" in out + err
        passed = read_evidence(Path(evidence)) | {"verdict": "forgotten", "sentence": "Forgotten."}
        passed["subjects"] = {name: own | {"verdict": "forgotten"} for name, own in passed["subjects"].items()}
        assert why_not_verified(passed, models["unlearned"]["path"]) is None
        assert "is not the audited model" in why_not_verified(passed, models["original"]["path"])
    words = ["cohort", "--subjects", "p0001", "p0002", "audit.max_new_tokens=10", "audit.channels=[direct, likelihood]"]
    words += ["data.name=qa", "unlearn.budget=1", "--out", "again", "--json"]
    now = json.loads(cli("forget", request["models"]["original"]["path"], *words)[1])
    # Settling has other strangers now.
    assert steps_of(now)["attempt 1/unlearn/wash"]["cached"] and now["audit"]["verdict"] == request["audit"]["verdict"]


@pytest.mark.parametrize("release", ["88a52b6"], indirect=True)
def test_its_seeds_and_curves_are_reused(run_here, cli):
    then = summary_of("seeds")
    assert cli("compare", "results/seeds")[0] == 0
    now = run_here("seeds.yaml", out="results/seeds")
    assert all(step["cached"] for step in now["steps"])
    assert leaves([now["curves"], now["seeds"]["metrics"]]) == pytest.approx(
        leaves([then["curves"], then["seeds"]["metrics"]])
    )
