"""Vestige removes only what it made and nothing in use, and a purge leaves no text of its subjects."""

import json
import os
import shutil
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from filelock import FileLock

import tiny
from outcomes import steps_of, values
from vestige import InputError
from vestige.data import write_rows
from vestige.inference.episodes import Outcome
from vestige.inference.rollouts import Rollouts, write_part
from vestige.store.layout import Store
from vestige.store.paths import StorePath

KEY = "0123456789abcdef" * 2
SHORT = {"qa": {"limit": 2, "max_new_tokens": 2}}
USERS = [
    "models/my-llama/model.safetensors",
    f"models/{KEY}/weights.bin",
    "environments/venv/pyvenv.cfg",
    "scratch/todo.txt",
    "scratch/poetry.lock",
    "scratch/ideas/a.draft",
    "runs/mine/big.parquet",
    "runs/mine/report.html",
    "runs/mine-20260101-120000-abcd/samples/part-00000.parquet",
    f"rollouts/{KEY}/{KEY}.parquet",
    "trials/2024/job.yaml",
    "mlflow/artifacts/mine/artifacts/samples.json",
]


@pytest.fixture
def job(taught):
    return {"model": taught, "data": tiny.COHORT, "unlearn": {"method": "npo", "max_steps": 1}, "benchmarks": SHORT}


def put(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("mine")


def age(root):
    for path in root.rglob("*"):
        os.utime(path, (time.time() - 3 * 86_400,) * 2, follow_symlinks=False)


def tidy(cli, subject="nobody"):
    commands = [["list"], ["prune"], ["purge", "--subjects", subject], ["prune", "--older-than", 0]]
    results = [cli("store", *words) for words in commands]
    assert [status for status, _, _ in results] == [0] * 4, results
    return "".join(errors for _, _, errors in results)


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_no_command_touches_a_users_files_in_the_store(cli, run_here, job, store):
    summary = run_here(job | {"name": "paper.draft2"})
    results, checkpoint = Path(summary["path"]), Path(summary["models"]["unlearned"]["path"])
    names = [*USERS, results / "notes.draft.txt", results / "samples" / "mine.parquet", checkpoint / "README.md"]
    put(store, names)
    age(store)
    before = contents(results)
    tidy(cli)
    assert {(store / name).read_text() for name in names} == {"mine"} and contents(results) == before
    assert [path.name for path in checkpoint.iterdir()] == ["README.md"]
    assert [path.name for path in (store / "rollouts").iterdir()] == [KEY]


@pytest.mark.parametrize("moved", ["rollouts", "models/*", "runs/*/samples", "mlflow/artifacts"])
def test_no_command_follows_a_link_out_of_the_store(cli, run_here, job, store, tmp_path, moved):
    run_here(job | {"data": tiny.COHORT | {"forget": {"subjects": ["p0001"]}}})
    (place,) = store.glob(moved)
    place.symlink_to(place.rename(tmp_path / "outside"))
    before = contents(tmp_path / "outside")
    warnings = tidy(cli, "p0001")
    assert contents(tmp_path / "outside") == before and place.is_symlink()
    assert f"{place} lead out of the store" in warnings


def test_nothing_is_removed_under_a_running_job(cli, store):
    opened, folder = Store.open(), store / "models" / KEY
    opened.mark(opened.models / KEY)
    put(store, [f"models/{KEY}/half", f"scratch/{KEY}/progress.json"])
    age(store)
    for holding in (FileLock(store / "scratch" / f"{KEY}.lock"), opened.in_use()):
        with holding:
            for words in (["purge", "--subjects", "p1"], ["prune", "--older-than", 0]):
                status, _, errors = cli("store", *words)
                assert status == 2 and "A job is running" in errors
    with FileLock(store / "scratch" / f"{KEY}.lock"):
        assert json.loads(cli("store", "prune", "--json")[1])["removed"] == []
    assert cli("store", "prune")[0] == 0 and not folder.exists() and not (store / "scratch" / KEY).exists()


def test_a_sweep_keeps_a_checkpoint_that_another_job_uses(run_here, job, store):
    sweep = {"sweep": {"grid": {"unlearn.lr": [1e-5, 1e-4]}}, "benchmarks": []}
    paths = [Path(trial["path"]) for trial in run_here(job | sweep)["trials"]]
    with Store.open().in_use() as scratch:
        (scratch / f"uses-{paths[1].name}").write(b"used")
        assert run_here(job | sweep, ["sweep.keep=1"])["trials"][1]["path"] == str(paths[1])
    assert all((path / "vestige.json").exists() for path in paths)


@pytest.mark.parametrize(
    "name", ["job.yaml", "summary.json", "report.html", "samples/part-00000.parquet", "trials/2024/job.yaml"]
)
def test_results_never_replace_a_users_file(run_here, job, store, name):
    put(Path("mine"), [name])
    with pytest.raises(InputError, match=f"would replace .*{name}"):
        run_here(job | {"sweep": {"grid": {"seed": [0]}}}, out="mine")
    assert contents(Path("mine")) == {Path("mine", name): b"mine"} and not list(store.glob("models/*"))


def test_results_replace_earlier_ones_until_a_user_edits_them(run_here, job):
    put(Path("out"), ["notes.txt"])
    for source in (job | {"sweep": {"grid": {"seed": [0]}}}, "out/job.yaml", job):
        run_here(source, out="out")
    assert Path("out/notes.txt").exists()
    Path("out/job.yaml").write_text("# my remark\n" + Path("out/job.yaml").read_text())
    with pytest.raises(InputError, match="changed since"):
        run_here(job, out="out")


def test_a_build_replaces_only_what_a_build_wrote(cli):
    assert [cli("build", "cohort", "--patients", n, "--out", "out")[0] for n in (1, 2, 0)] == [0, 0, 2]
    for folder in ("out", "mine"):
        put(Path(folder), ["cohort.jsonl"])
        before = contents(Path(folder))
        status, _, errors = cli("build", "cohort", "--out", folder)
        assert status == 2 and "would replace cohort.jsonl" in errors and contents(Path(folder)) == before


def zero_half(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.safetensors", zero_half),
        ("model.safetensors", lambda path: path.write_bytes(path.read_bytes()[:-999])),
        ("tokenizer.json", Path.unlink),
        ("vestige.json", lambda path: path.write_text("")),
        ("vestige.json", lambda path: path.write_text('{"format": 1}')),
    ],
)
def test_a_damaged_checkpoint_is_never_used(cli, run_here, job, store, name, damage):
    first = run_here(job, out="out")
    checkpoint = Path(first["models"]["unlearned"]["path"])
    damage(checkpoint / name)
    assert cli("export", "out", "--to", "copy")[0] == 2 and not Path("copy").exists()
    with pytest.raises(InputError, match="damaged"):
        run_here(job | {"model": str(checkpoint)})
    age(checkpoint)
    assert json.loads(cli("store", "prune", "--dry-run", "--json")[1])["removed"] == [str(checkpoint)]
    again = run_here(job)
    assert not steps_of(again)["unlearn"]["cached"] and again["models"] == first["models"]


def test_a_trial_whose_record_cannot_be_read_runs_again(cli, run_here, job, store):
    job |= {"sweep": {"grid": {"seed": [0]}}}
    run_here(job)
    for name in ("summary.json", "curves.json"):
        next(store.glob(f"trials/*/{name}")).write_text("{")
        assert [(trial["status"], trial["cached"]) for trial in run_here(job)["trials"]] == [("ok", False)]


def all_text(store):
    """Parquet is compressed, so its cells are read too."""
    files = [path for path in store.rglob("*") if path.is_file() and path.suffix != ".safetensors"]
    cells = [str(pq.read_table(path).to_pylist()) for path in files if path.suffix == ".parquet"]
    return " ".join([*cells, *(path.read_bytes().decode(errors="replace") for path in files)])


def people(prefix):
    rows = [
        {
            "subject": f"{prefix}p{n}",
            "question": f"What is the {what} of Person{n}?",
            "answer": f"It is {what}zq{n}x.",
            "key": f"{what}zq{n}x",
        }
        for n in range(5)
        for what in ("town", "job", "drug")
    ]
    write_rows(Path("rows.jsonl"), rows)
    return {"path": "rows.jsonl", "forget": {"subjects": [f"{prefix}p{n}" for n in (0, 1, 2)]}}


def test_a_purge_reaches_rows_under_every_id_that_they_had(cli, run_here, blank, store):
    for prefix in ("", "mrn-"):
        run_here({"model": blank, "data": people(prefix), "benchmarks": {"qa": {"max_new_tokens": 2}}})
    answers = sum(len(pq.read_table(path)) for path in store.glob("rollouts/*/*"))
    status, output, _ = cli("store", "purge", "--subjects", "mrn-p1")
    assert status == 0 and "same rows to p1," in output
    assert sum(len(pq.read_table(path)) for path in store.glob("rollouts/*/*")) == answers * 4 // 5
    assert "zq1x" not in (text := all_text(store)) and "Person1" not in text and "zq2x" in text


def test_a_purge_reaches_an_answer_that_was_reused_when_no_record_of_the_first_run_is_left(cli, run_here, blank, store):
    job = {"model": blank, "benchmarks": {"qa": {"max_new_tokens": 2}}}
    run_here(job | {"data": people("")}, out="first")
    shutil.rmtree(store / ".vestige")
    run_here(job | {"data": people("mrn-")}, out="second")
    assert json.loads(cli("store", "purge", "--subjects", "mrn-p1", "--json")[1])["removed"]["stored answers"] == 6


def test_a_purge_reaches_facts_that_were_lent_to_others(cli, run_here, blank, store):
    audit = {"channels": ["direct", "choice", "dialogue", "likelihood"], "max_new_tokens": 2}
    benchmarks = {"multiturn": {"conditions": ["s1", "structural"]}, "mcq": {}}
    summary = run_here(
        {"model": blank, "unlearned": blank, "data": people(""), "benchmarks": benchmarks, "audit": audit}
    )
    assert "zq0x" in all_text(store) and values(summary, "original")
    assert cli("store", "purge", "--subjects", "p0")[0] == 0
    assert "zq0x" not in (text := all_text(store)) and "zq3x" in text


def test_a_purge_finds_answers_that_recite_the_person_under_another_subject(run_here, cli, blank, store):
    Path("rows.csv").write_text(
        "subject,question,answer\na,Who is Zoë Ash?,Call 555-014277.\nb,Who is Jon Aske?,A baker.\n"
    )
    run_here({"model": blank, "data": {"path": "rows.csv"}, "benchmarks": {"qa": {"max_new_tokens": 1}}})
    (folder,) = (store / "rollouts").glob("[0-9a-f]*")
    said = {"1" * 32: "Ask\nZoë Ash.", "2" * 32: "It is 555-014277.", "3" * 32: "Jon Aske bakes."}
    write_part(StorePath.of(folder), [(key, Outcome("ok", {"raw": raw}), ["b"]) for key, raw in said.items()])
    assert cli("store", "purge", "--subjects", "a")[0] == 0
    assert [Rollouts(StorePath.of(folder)).has(key, False) for key in said] == [False, False, True]
