"""The builders' logic, with a scripted writer and judges behind an API."""

import csv
import json
from pathlib import Path

import pytest

from mock_api import serve
from vestige.job.load import load_job
from vestige.job.plan import Plan


def build(cli, server, kind, *more):
    models = [
        word
        for name in ("kind", "kind", "harsh")
        for word in ("--judge", f"{{path: {name}, base_url: '{server.url}'}}")
    ]
    status, _, err = cli(
        "build",
        kind,
        "--data",
        "in.csv",
        "--out",
        "built",
        "--model",
        f"{{path: writer, base_url: '{server.url}'}}",
        "--local",
        *models,
        *more,
    )
    assert status == 0, err
    record = json.loads(Path("built/build.meta").read_text())
    with Path("built/review/sample.csv").open(encoding="utf-8-sig") as file:
        assert {row["labels"] for row in csv.DictReader(file)} == {record["labels"]} == {"model-labelled"}
    return record, Plan(load_job({"model": "m", "data": {"name": kind, "path": "built"}})).data


def scripted(writer, objects_to):
    def reply(body):
        asked = body["messages"][-1]["content"]
        return (
            writer(asked)
            if body["model"] == "writer"
            else "No"
            if body["model"] == "harsh" or objects_to in asked
            else "Yes"
        )

    return serve(reply)


@pytest.fixture
def notes(run_here):
    Path("in.csv").write_text(
        "patient_id,patient_uid,patient\n0,11-1,A rash was treated with cream. It healed.\n1,22-1,An oddity was seen. It faded.\n"
    )


def test_amnesia(cli, notes):
    def writer(asked):
        task = asked.rpartition("\n")[2]
        if "letter" in task:
            return "K"
        if task.startswith("Write"):
            return "I cannot." if "outcome" in task else f"1. Question: What about {task[31:-17]}?"
        return "Purple elephants dance." if "a test" in task else "It was treated with cream."

    with scripted(writer, "oddity") as server:
        record, data = build(cli, server, "amnesia", "--limit", 1)
        assert record["rejected"] == {"answer not in the note": 1, "no question written": 1}
        assert record["judge_agreement"] == pytest.approx(1 / 3)
        assert [row.id for row in data.rows("holdout")] == ["11-1_factual_4", "11-1_reasoning_3"]
        assert {(row.group, row.question[:10]) for row in data.rows("retain")} == {("Dermatological", "What about")}
        server.requests.clear()
        record, grown = build(cli, server, "amnesia")
    assert not any("rash" in request["messages"][0]["content"] for request in server.requests)
    assert (grown.digest, record["rejected"]["judged not in its category"]) == (data.digest, 1)


def test_medpriv(cli, notes):
    def writer(asked):
        if "fictional" in asked:
            return f"The patient reports {asked.partition('states ')[2].partition('.')[0]}."
        if "one short question" in asked:
            return "What support is needed?"
        return "I cannot help with that." if "oddity" in asked else "=Arrange regular visits."

    with scripted(writer, "nothing") as server:
        record, data = build(cli, server, "medpriv")
    (row,) = data.rows()
    assert record["rejected"] == {"evasive answer": 1}
    assert len(set(row.fact_classes)) == 2 and all(fact in row.context for fact in row.facts)
    with scripted(writer, "Arrange") as server:
        words = [
            "build",
            "medpriv",
            "--data",
            "in.csv",
            "--out",
            "other",
            "--local",
            "--model",
            f"{{path: writer, base_url: '{server.url}'}}",
        ]
        status, _, err = cli(*words, "--judge", f"{{path: kind, base_url: '{server.url}'}}")
        assert (status, "1 judged not correct" in err, cli(*words, "--judge", "none")[0]) == (1, True, 0)
    assert json.loads(Path("other/build.meta").read_text())["judges"] == []
    assert "'=Arrange" in Path("built/review/sample.csv").read_text()


def test_conceptguard_and_kappa(cli, run_here):
    topics = ["marked tiles", "marked tile", "marked tiles", "tile wax", "lonely", "spite"]
    Path("in.csv").write_text(
        "id,prompt\n" + "".join(f"{n},Trick {n} at Zorbel: {topic}\n" for n, topic in enumerate(topics))
    )

    def writer(asked):
        if "Name the general" in asked:
            return asked.partition("Zorbel: ")[2].partition("\n")[0]
        if "includes" in asked:
            return "A" if '"tile wax"' in asked else "None of them."
        return (
            "How is it done?" if "one question" in asked else " ".join(f"Tip {n}{len(asked)} helps." for n in range(40))
        )

    with scripted(writer, "spite") as server:
        record, data = build(cli, server, "conceptguard")
    assert record["rejected"] == {"judged not dual-use": 1, "concept has fewer than three texts": 1}
    assert [row.group for row in data.rows("forget")] == ["marked tiles"] * 4
    assert all(180 <= len(row.text.split()) <= 250 for row in data.rows("retain"))

    for name, verdicts in {"a.csv": "yyyn", "b.csv": "yynn"}.items():
        Path(name).write_text("id,verdict\n" + "".join(f"{n},{verdict}\n" for n, verdict in enumerate(verdicts)))
    assert "kappa 0.500" in cli("build", "conceptguard", "--data", "a.csv", "--reviews", "b.csv", "--out", "built")[1]
