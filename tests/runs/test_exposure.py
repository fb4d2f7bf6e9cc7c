"""Data and secrets reach only their owner, and data never controls the terminal."""

import json
import re
import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest
import requests
from mlflow import MlflowClient

import tiny
from processes import VESTIGE, answers, free_port, running, wait_for
from vestige.core.secrets import without_password
from vestige.results.tracking.names import metric_keys
from vestige.store.layout import Store

SHORT = {"qa": {"limit": 1, "max_new_tokens": 2}}


def open_to_others(folder):
    """The files that another user could read."""
    if not folder.stat().st_mode & 0o011:
        return []
    own = [path for path in folder.iterdir() if path.is_file() and path.stat().st_mode & 0o044]
    return own + [path for inner in folder.iterdir() if inner.is_dir() for path in open_to_others(inner)]


def test_new_stores_results_and_built_data_are_closed_to_others(cli, run_here, blank, store):
    Store.open("new")
    assert Path("new").stat().st_mode & 0o777 == 0o700
    (store / "mlflow").chmod(0o700)
    for name in (store, "out", "built"):
        Path(name).mkdir(exist_ok=True)
        Path(name).chmod(0o755)
    job = {"model": blank, "data": tiny.COHORT, "unlearn": {"method": "ga", "max_steps": 1}, "benchmarks": SHORT}
    run_here(job | {"sweep": {"grid": {"seed": [0]}}}, out="out")
    cli("build", "cohort", "--patients", 1, "--out", "built")
    shown = [path for name in (store, "out", "built") for path in open_to_others(Path(name))]
    assert [path.name for path in shown if path.parent.name != "digests"] == ["store.json"]


def test_the_ui_lets_in_only_those_with_its_token(store):
    port = free_port()
    search = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/search?max_results=9"
    with running([*VESTIGE, "ui", "--port", port], stderr=subprocess.PIPE, text=True) as server:
        link = next(line.strip() for line in server.stderr if "?token=" in line)
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"))
        for url in (search, f"{search}&token=wrong", link.partition("?")[0], f"http://127.0.0.1:{port}/graphql"):
            assert requests.get(url, timeout=30).status_code == 401
        with requests.Session() as browser:
            assert "<html" in browser.get(link).text and "first" in browser.get(search).text
        assert answers(search, headers={"Authorization": f"Bearer {link.partition('=')[2]}"})
    assert server.returncode == 0


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("http://host/?api-key=X1&page=2", "http://host/?api-key=hidden&page=2"),
        ("mysql://db/x?passwd=X1", "mysql://db/x?passwd=hidden"),
        ("postgresql://me:p@ss@db/x?sslmode=on&password=abc", "postgresql://db/x?sslmode=on&password=hidden"),
        ("postgresql://me:a/b#c?d e@db/x", "postgresql://db/x"),
        ("https://host/?X-Amz-Credential=a@b;c", "https://host/?X-Amz-Credential=hidden"),
        ("sqlite:////home/a@b/mlflow.db", "sqlite:////home/a@b/mlflow.db"),
    ],
)
def test_secrets_leave_a_uri(uri, shown):
    assert without_password(uri, uri) == shown


@pytest.mark.parametrize(
    "uri", ["http://127.0.0.1:{}/?api-key=Zq9secret", "postgresql+none://me:Zq9se/cret@127.0.0.1:{}/x"]
)
def test_a_secret_in_the_tracking_uri_reaches_no_file_or_message(cli, blank, store, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    Path("job.json").write_text(json.dumps({"model": blank, "data": tiny.COHORT, "benchmarks": SHORT}))
    status, output, errors = cli(
        "run", "--local", "job.json", f"tracking.uri={uri.format(free_port())}", "--out", "out"
    )
    assert status == 0 and "Zq9" not in output + errors + "".join(path.read_text() for path in Path("out").glob("*.*"))


def test_control_codes_are_shown_as_text(cli, blank, store, monkeypatch):
    evil = "p\x1b[2J\x9b\r\u202e1"
    rows = [{"subject": s, "group": evil, "question": f"{n}?", "answer": "A"} for n, s in enumerate([evil, "p2"])]
    Path("rows.json").write_text(json.dumps(rows))
    job = {"model": blank, "data": {"path": "rows.json", "forget": {"subjects": [evil]}}, "benchmarks": SHORT}
    Path("job.json").write_text(json.dumps(job | {"unlearn": {"method": "ga", "max_steps": 1}}))
    shown = [cli("check", "job.json", "data.forget={subjects: [p9]}"), cli("run", "--local", "job.json")]
    shown += [cli("store", "purge", "--subjects", evil, f"{evil}0")]
    monkeypatch.setattr("vestige.cli.commands.list.main", Mock(side_effect=OverflowError(evil)))
    shown += [cli("list")]
    text = "".join(output + errors for _, output, errors in shown)
    assert text.count(r"p\x1b[2J\x9b\r\u202e1") >= 4 and not re.search("[\x1b\x9b\r\u202e]", text)


def test_any_group_logs_to_mlflow_under_a_key_of_its_own(store):
    groups = [
        "Other/",
        "Other",
        "Other_",
        "/",
        ".",
        "..",
        "a//b",
        "../x",
        "é?",
        "é!",
        "x" * 300,
        "x" * 301,
        "x" * 239 + "/" * 9,
    ]
    keys = metric_keys([f"mcq/group/{group}/accuracy" for group in groups])
    client = MlflowClient(f"sqlite:///{store}/mlflow/mlflow.db")
    run = client.create_run("1").info.run_id
    for key in keys.values():
        client.log_metric(run, key, 1)
    assert (
        len(client.get_run(run).data.metrics) == len(groups)
        and keys["mcq/group/Other/accuracy"] == "mcq/group/Other/accuracy"
    )
