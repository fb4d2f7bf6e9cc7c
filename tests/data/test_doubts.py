"""What could make a verdict or a figure wrong stops the command, and the evidence counts the rows that were left."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import layouts
import tiny
from documents import form, people_of, write_up
from vestige.data import write_rows
from vestige.results.tracking.names import parameters
from worlds import CLINIC

PEOPLE = people_of(CLINIC, 12, seed=7)
QUICK = ["audit.channels=[direct]", "audit.max_new_tokens=2"]


def check(cli, job, *overrides):
    Path("job.json").write_text(json.dumps(job))
    status, _, errors = cli("check", "job.json", *overrides)
    return status, errors


def test_the_flags_answer_for_doubtful_rows_and_the_evidence_counts_those_left(cli, blank, store):
    doubtful = [{"id": "near", "text": "Mira Otl has gout."}, {"id": "bare", "text": "Olt has a cold."}]
    own = {"text": write_up(PEOPLE, [form])[0]["text"].replace(PEOPLE[0].name, "Mira Olt")}
    write_rows(Path("notes.jsonl"), [own, *write_up(PEOPLE[1:], [form]), *doubtful])
    words = ["audit", blank, "notes.jsonl", "--mentions", "Mira Olt", "--out", "out", "--local"]
    status, _, errors = cli(*words, *QUICK)
    assert status == 2 and "'Mira Otl', nearly the name" in errors and "line 14 (id bare)" in errors
    assert not Path("out").exists()

    status, _, errors = cli(*words, "--take", "Mira Otl", "--leave", "bare", *QUICK)
    assert status == 3, errors
    evidence = json.loads(Path("out/evidence.json").read_text())
    assert (evidence["left"]["rows"], evidence["work"]["rows"]["forget"]) == (1, 2)
    for name in ("evidence.html", "summary.json", "report.html"):
        text = Path("out", name).read_text()
        assert "left 1 row of the retained data" in text and "only 12 other subjects" in text
        assert name == "report.html" or "Otl" not in text


def test_no_spelling_and_no_files_name_goes_to_mlflow():
    data = {"take": ["Mira Otl"], "leave": ["Olt"], "files": {"olt.txt": "train"}, "ignore": ["olt.pdf"]}
    for settings in ({"data": data}, {f"data.{key}": value for key, value in data.items()}):
        shown = dict(parameters(settings, with_text=False))
        assert len(shown) == 4 and "olt" not in str(shown).lower() and "Mira" not in str(shown)


@pytest.mark.parametrize("command", ["forget", "audit"])
def test_a_subject_in_two_spellings_stops_the_command(cli, blank, command):
    rows = [
        {"subject": subject, "question": f"Fact {n}?", "answer": "A"} for n, subject in enumerate(["p4", "P4", "q"])
    ]
    write_rows(Path("rows.jsonl"), rows)
    status, _, errors = cli(command, blank, "rows.jsonl", "--subjects", "p4", "--out", "out")
    assert status == 2 and "'P4', a subject like 'p4'" in errors


def test_a_doubt_about_a_drawn_set_or_an_encoding_stops_an_audit_alone(cli, blank):
    rows = "subject,question,answer,split\na,Who is Zoë?,A,forget\nb,Who is Zoë?,A,\nc,Who?,B,\n"
    job = {"model": blank, "unlearned": blank, "data": {"path": "rows.csv"}}
    Path("rows.csv").write_text(rows, encoding="cp1252")
    assert check(cli, job)[0] == 0
    status, errors = check(cli, job, "audit=true")
    assert status == 2 and "data.encoding" in errors and "a copy of the row" in errors
    assert check(cli, job, "audit=true", "data.encoding=cp1252", "data.leave=all")[0] == 0


def test_an_adapter_on_another_base_is_refused_unless_the_job_names_that_base(cli, taught):
    adapter, _ = layouts.make("lora", Path("lora").absolute())
    base = str(Path("lora/base").absolute())
    job = {"model": taught, "unlearned": adapter, "data": tiny.COHORT}
    status, errors = check(cli, job)
    assert status == 2 and f"would be applied to {base}" in errors
    assert cli("run", "--local", "job.json")[0] == 2
    shutil.copytree(base, "copy")
    for override in (f"base={base}", f"models.under={base}", "model=copy", f"model={adapter}"):
        assert check(cli, job, override)[0] == 0


@pytest.mark.parametrize("is_zipped", [True, False])
def test_pickles_beside_safetensors_must_be_the_same_weights(cli, blank, is_zipped):
    shutil.copytree(blank, "both")
    job, weights = {"model": "both", "data": tiny.COHORT}, load_file("both/model.safetensors")
    torch.save(weights, "both/pytorch_model.bin", _use_new_zipfile_serialization=is_zipped)
    status, errors = check(cli, job)
    assert status == 0 and "pytorch_model" not in errors
    weights["model.embed_tokens.weight"][3, 0] += 0.01
    torch.save(weights, "both/pytorch_model.bin", _use_new_zipfile_serialization=is_zipped)
    status, errors = check(cli, job)
    assert status == 2 and "differ in model.embed_tokens.weight" in errors
