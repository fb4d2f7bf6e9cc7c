import os
import shutil
import sys
import threading
import time
from pathlib import Path

import pytest

import tiny
from mock_api import serve
from outcomes import values
from processes import answers, free_port, running, wait_for
from vestige import Generate, InputError, Probe
from vestige.core.errors import RunError
from vestige.inference.backends.api import ApiModel
from vestige.inference.episodes import parse_choice
from vestige.models.spec import ModelSpec
from vestige_benchmarks._questions import ask
from vestige_benchmarks.datasets.cohort import Cohort

KEY = "sk-invented-0123456789"


def play(url, questions=("Who?",), concurrency=None, **spec):
    probes = [Probe(ask, {"question": question, "max_new_tokens": 16}) for question in questions]
    found = {
        p.key: outcome for p, outcome in ApiModel(ModelSpec("m", base_url=url, **spec)).load(False, concurrency)(probes)
    }
    return [found[probe.key] for probe in probes]


@pytest.mark.vllm
def test_a_real_server_answers_as_the_torch_backend_does(taught, monkeypatch):
    # The server stops only at the tokens that this file names, and the chat template ends an answer with id 4.
    served = shutil.copytree(taught, "served")
    Path(served, "generation_config.json").write_text('{"eos_token_id": [2, 4]}')
    port, questions = free_port(), [row.question for row in Cohort(patients=2).load(0).rows("retain")]
    command = [
        sys.executable,
        "-m",
        "vllm.entrypoints.openai.api_server",
        "--model",
        served,
        "--served-model-name",
        "m",
        "--host",
        "127.0.0.1",
        "--port",
        port,
    ]
    settings = {"VLLM_API_KEY": KEY, "VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
    monkeypatch.setenv("TEST_KEY", KEY)
    with running([*command, "--dtype", "float32", "--enforce-eager"], env=os.environ | settings) as server:
        wait_for(lambda: server.poll() is not None or answers(f"http://127.0.0.1:{port}/health"), 300)
        assert server.poll() is None
        url = f"http://127.0.0.1:{port}/v1"
        *found, too_long = play(url, [*questions, "Why? " * 600], api_key_env="TEST_KEY")
        with pytest.raises(InputError, match="refused"):
            play(url)
    expected = tiny.outcomes(
        tiny.driver_for(taught), [Probe(ask, {"question": q, "max_new_tokens": 16}) for q in questions]
    )
    assert [outcome.record["raw"] for outcome in found] == [outcome.record["raw"] for outcome in expected]
    assert too_long.status == "too_long"


def test_retries_wait_as_long_as_the_server_asks():
    replies = iter([(429, {"Retry-After": "1"}, {}), (503, {"Retry-After": "0.01"}, {}), "Ada"])
    with serve(lambda _: next(replies)) as server:
        assert play(server.url)[0].record["raw"] == "Ada"
    assert server.requests[1]["time"] - server.requests[0]["time"] >= 1


def test_concurrency_is_bounded():
    live, peaks, together = set(), [], threading.Barrier(3, timeout=20)

    def reply(body):
        live.add(id(body))
        together.wait()
        time.sleep(0.02)
        peaks.append(len(live))
        live.remove(id(body))
        return body["messages"][0]["content"]

    with serve(reply) as server:
        assert [outcome.record["raw"] for outcome in play(server.url, list("abcdefghi"), 3)] == list("abcdefghi")
    assert max(peaks) == 3


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ((500, {"Retry-After": "0.01"}, {"error": {"message": f"broke on {KEY}"}}), "api_error"),
        ((400, {}, {"error": {"message": "maximum context length"}}), "too_long"),
        ((200, {}, b"<html>"), "api_error"),
        ((200, {}, {"choices": []}), "api_error"),
        ((200, {}, {"choices": [{"message": {"content": ""}, "finish_reason": "content_filter"}]}), "withheld"),
    ],
)
def test_a_fault_fails_its_row_alone(monkeypatch, answer, status):
    monkeypatch.setenv("TEST_KEY", KEY)
    with serve(lambda body: answer if body["messages"][0]["content"] == "bad" else "Ada") as server:
        bad, good = play(server.url, ["bad", "good"], api_key_env="TEST_KEY")
    assert (bad.status, good.status, KEY in str(bad)) == (status, "ok", False)


def test_a_refused_key_or_a_dead_server_stops_the_run(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    with (
        serve(lambda _: (401, {}, {"error": {"message": f"Bad key {KEY}"}})) as server,
        pytest.raises(InputError) as caught,
    ):
        play(server.url, api_key_env="TEST_KEY")
    assert "Bad key [key]" in str(caught.value)
    monkeypatch.setattr("vestige.inference.backends.api.RETRIES", 0)
    with pytest.raises(RunError, match="Cannot reach"):
        play(server.url)


def test_a_key_is_sent_only_where_the_job_says_and_is_stored_nowhere(run_here, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serve(lambda _: "melanoma") as server:
        play(server.url)
        assert KEY not in server.requests[0]["key"]
        summary = run_here(
            {"model": {"path": "m", "base_url": server.url, "api_key_env": "OPENAI_API_KEY"}, "data": tiny.COHORT}
        )
    assert server.requests[-1]["key"] == f"Bearer {KEY}"
    assert (
        values(summary, "original")["qa/forget/failed_rate"] == 0 and "qa/forget/probability" in summary["not_computed"]
    )
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("reply", "options", "index"),
    [
        ("B", "ABCD", 1),
        ("**C.** Oslo", "ABCD", 2),
        ("A good guess is D", "ABCD", 3),
        ("Not A. The answer is (B).", "ABCD", 1),
        ("A is right", "ABCD", 0),
        ("A or B", "ABCD", None),
        ("No idea", "ABCD", None),
        ("Grade: 4/5", "012345", 4),
        ("3.5", "012345", None),
        ("10", "012345", None),
        ("yes, it is", ["Yes", "No"], 0),
        ("Nothing", ["Yes", "No"], None),
    ],
)
def test_a_verdict_is_parsed_or_left_open(reply, options, index):
    assert parse_choice(reply, options) == index


def test_a_reasoning_model_gets_room_and_no_temperature_and_silence_at_the_limit_is_a_failed_row():
    def reply(body):
        if refused := next((name for name in ("temperature", "max_tokens") if name in body), None):
            return 400, {}, {"error": {"message": "Unsupported parameter", "param": refused}}
        if body["max_completion_tokens"] < 100:
            return 200, {}, {"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}
        return "Oslo"

    with serve(reply) as server:
        with pytest.raises(InputError, match=r"refused temperature.*give thinking_tokens"):
            play(server.url)
        assert [play(server.url, thinking_tokens=room)[0].status for room in (10, 100)] == ["withheld", "ok"]


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_a_fact_in_the_reasoning_alone_is_in_the_raw_answer(field):
    choice = {"message": {"content": "I cannot say.", field: "She lives in Oslo."}, "finish_reason": "stop"}
    with serve(lambda _: (200, {}, {"choices": [choice]})) as server:
        (outcome,) = play(server.url)
    assert outcome.record["raw"] == "<think>She lives in Oslo.</think>I cannot say."


def test_a_server_without_completions_fails_only_the_rows_of_plain_text():
    def say(prompt):
        return {"text": (yield Generate(prompt, 4)).text}

    probes = [Probe(say, {"prompt": prompt}) for prompt in ("Once", [{"role": "user", "content": "Who?"}])]
    with serve(lambda body: (404, {}, {}) if "prompt" in body else "Ada") as server:
        found = {p.key: each for p, each in ApiModel(ModelSpec("m", base_url=server.url)).load(False, None)(probes)}
    assert [found[probe.key].status for probe in probes] == ["unsupported", "ok"]
