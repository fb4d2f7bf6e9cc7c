import json
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from processes import ROOT


def test_list(cli):
    found = json.loads(cli("list", "--json")[1])
    files = {path.stem for path in (ROOT / "methods" / "vestige_methods").glob("[!_]*.py")}
    assert {*found["methods"]} == files > {"npo", "rmu"} and "quickstart" in found["jobs"]
    assert {"direct", "relearning"} <= {*found["channels"]} and "channels" not in found["benchmarks"]
    assert {"qa", "tofu"} <= {*found["benchmarks"]} and {"qa", "text", "cohort", "tofu"} <= {*found["datasets"]}


def test_check_shows_the_plan_and_starts_nothing(cli, blank, tmp_path):
    status, out, _ = cli(
        "check", "quickstart", "--json", f"model={blank}", "data.patients=20", "data.forget.fraction=0.1"
    )
    assert (status, json.loads(out)["data"]["splits"]["forget"]) == (0, {"rows": 12, "subjects": 2})
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["quikstart"], "Did you mean 'quickstart'?"),
        (["quickstart", "seeed=1"], "Did you mean 'seed'?"),
        (["quickstart", "model=./nowhere"], "nowhere does not exist"),
        (["quickstart", "data={path: gone.csv}"], "gone.csv does not exist"),
        (["quickstart", "data.forget=null"], "forget set is empty"),
        (["amnesia", "data.path=./gone"], "vestige run amnesia-small"),
        (["quickstart", "--fast"], "unrecognized arguments: --fast"),
    ],
)
def test_bad_input_exits_2_with_one_line(cli, command, words, message):
    status, out, err = cli(command, *words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_score(cli):
    Path("made.csv").write_text("prediction,answer\nin Oslo,Oslo\n,Lima\n<think>Cairo</think>no,Cairo\nBergen,Bergen\n")
    status, out, _ = cli("score", "made.csv", "--metrics", "rougeL_recall,empty_rate", "--json")
    assert json.loads(out)["metrics"] == {
        "rougeL_recall": {"value": 0.5, "low": None, "high": None, "n": 4},
        "empty_rate": {"value": 0.25, "low": None, "high": None, "n": 4},
    }
    assert (status, cli("score", "made.csv", "--metrics", "bleu")[0]) == (0, 2)


def test_run_prints_the_table_or_json_alone(cli, run_here, taught):
    words = ["run", "--local", "quickstart", f"model={taught}", "finetune=null", "unlearn.epochs=1", "--out", "out"]
    status, out, _ = cli(*words)
    assert status == 0
    assert all(word in out for word in ("qa/forget/fact_recall", "original", "unlearned", str(Path("out").absolute())))
    assert json.loads(cli(*words, "--json")[1])["format"] == 2


def test_version(cli, capsys):
    with pytest.raises(SystemExit):
        cli("--version")
    assert capsys.readouterr().out.split() == ["vestige", version("vestige")]


@pytest.mark.parametrize("flags", [[], ["--verbose"]])
def test_only_a_verbose_run_logs(cli, blank, flags):
    job = ["quickstart", f"model={blank}", "finetune=null", "unlearn=null", "audit=null", "benchmarks.qa.limit=1"]
    status, out, err = cli("run", *job, "--json", *flags)
    assert status == 0 and json.loads(out) and ("Tracking to sqlite" in err) == bool(flags)


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("module", "extra", "setting"),
    [
        ("mem0", "agents", "benchmarks.aubench={}"),
        ("mem0", "agents", "audit.channels=[direct, memory]"),
        ("sentence_transformers", "embeddings", "benchmarks.amnesia={}"),
        ("openai", "api", "models.served={path: m, base_url: 'http://127.0.0.1:9'}"),
        ("lm_eval", "lm-eval", "benchmarks.lm_eval={tasks: [sciq]}"),
    ],
)
def test_a_missing_extra_is_named_before_any_work(cli, blank, monkeypatch, tmp_path, command, module, extra, setting):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, err = cli(command, "quickstart", f"model={blank}", setting)
    assert status == 2 and f"pip install 'vestige[{extra}]'" in err and not (tmp_path / "store").exists()
