"""The command as people start it: alone with a private Ray, or submitted to a cluster."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import requests

import tiny
from processes import (
    ROOT,
    VESTIGE,
    assert_all_end,
    family_of,
    free_port,
    kill_all,
    local_cluster,
    running,
    submit,
    wait_for,
)
from vestige.core.environment import NO_TELEMETRY

TRAINING = {"method": "npo", "epochs": 50, "lr": 1e-4, "batch_size": 8, "checkpoint_steps": 20}


@pytest.fixture
def job(taught, store):
    content = {"model": taught, "data": tiny.COHORT, "unlearn": TRAINING, "benchmarks": {"qa": {"max_new_tokens": 16}}}
    Path("job.json").write_text(json.dumps(content | {"store": str(store)}))
    return Path("job.json").absolute()


def test_a_stop_ends_every_process_and_a_rerun_resumes(job, store, taught, cli):
    with running([*VESTIGE, "run", job, "--ray", "engine.backend=torch"], stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: list(store.glob("scratch/*/progress.json")))
        family = psutil.Process(process.pid).children(recursive=True)
        listening = {c.laddr.ip for child in family for c in child.net_connections() if c.status == "LISTEN"}
        (home,) = {
            Path(word.split("/r/")[0].rpartition("=")[2])
            for child in family
            for word in child.cmdline()
            if "/r/session" in word and " " not in word
        }
        assert home.stat().st_mode & 0o777 == 0o700
        process.terminate()
        errors = process.communicate(timeout=60)[1]
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert (
        process.returncode == 1 and errors.splitlines()[-1].startswith("Interrupted") and "Traceback" not in errors
    ), errors
    assert_all_end(family)

    status, output, errors = cli("run", job, "--json", "--local", "benchmarks=[]")
    assert status == 0 and "resumed from step" in errors
    tiny.train_here(tiny.task_for(taught, **TRAINING), "unbroken")
    tiny.assert_same_update(taught, "unbroken", json.loads(output)["models"]["unlearned"]["path"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_while_ray_starts_is_heeded(job, stop):
    with running([*VESTIGE, "run", job, "--ray"], stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: any("gcs_server" in child.name() for child in family_of(process)))
        family = family_of(process)
        process.send_signal(stop)
        errors = process.communicate(timeout=90)[1]
    assert (
        process.returncode == 1 and errors.splitlines()[-1].startswith("Interrupted") and "Traceback" not in errors
    ), errors
    assert_all_end(family)


def can_isolate():
    tools = all(map(shutil.which, ["strace", "unshare", "ip"]))
    return tools and subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0


@pytest.mark.skipif(not can_isolate(), reason="needs strace, ip and the right to make a network namespace")
def test_a_run_reaches_for_nothing_beyond_loopback(job, tmp_path):
    bare = {
        name: value
        for name, value in os.environ.items()
        if name not in NO_TELEMETRY and not re.match("RAY_|GLOO|VLLM|HF_HUB|CI$|PYTEST", name)
    }
    trace = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect,bind,sendto,sendmsg", "-o", "trace"]
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    (tmp_path / "home").mkdir()
    command = [*isolated, *trace, *VESTIGE, "run", job, "unlearn.epochs=1", "resources.train_workers=2"]
    done = subprocess.run(command, env=bare | {"HOME": str(tmp_path / "home")}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    calls = [line for line in Path("trace").read_text().splitlines() if "AF_INET" in line and "nlmsg" not in line]
    # A socket that is bound only to find a free port never listens.
    outside = [line for line in calls if not re.search(r'"(::ffff:)?127\.0\.0\.1"|"::1"', line) and "bind(" not in line]
    assert calls and outside == []
    assert not (tmp_path / "home" / "ray_bootstrap_config.yaml").exists()
    assert not re.search(r"INFO|WARNING|\bpid=|Deprecat|\.cc:", done.stderr + done.stdout), done.stderr


@pytest.mark.vllm
def test_a_submitted_job_runs_the_uploaded_code_on_vllm_and_shows_in_the_ui(job, store, tmp_path):
    words = [
        "run",
        job,
        "unlearn=null",
        "finetune.max_steps=2",
        "engine.backend=vllm",
        "benchmarks={tofu: {max_new_tokens: 16, limit: 20}}",
    ]
    with local_cluster() as cluster:
        for out in ("first", "second"):
            submit(cluster, *words, "--out", tmp_path / out)
    first, second = (json.loads(Path(out, "summary.json").read_text()) for out in ("first", "second"))
    assert not first["provenance"]["code_path"].startswith(str(ROOT))
    assert first["models"]["original"]["backend"] == "vllm"
    assert first["models"]["original"]["metrics"]["tofu/retain/fact_recall"]["value"] >= 0.9
    assert all(step["cached"] for step in second["steps"]) and second["models"] == first["models"]

    port = free_port()
    with (
        running([*VESTIGE, "ui", "--port", port], stderr=subprocess.PIPE, text=True) as ui,
        requests.Session() as browser,
    ):
        browser.get(next(line.strip() for line in ui.stderr if "?token=" in line))
        found = browser.get(f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/get", {"run_id": first["mlflow"]["run_id"]})
    assert "tofu/forget/truth_ratio" in {metric["key"] for metric in found.json()["run"]["data"]["metrics"]}


@pytest.mark.parametrize("more", [[], ["--local", "sweep.grid.seed=[0]"]])
def test_a_job_on_one_device_and_a_local_sweep_import_no_ray(job, more):
    code = "import sys; sys.modules['ray'] = None; from vestige.cli import main; sys.exit(main())"
    words = ["run", job, "--json", "unlearn.epochs=1", "benchmarks.qa.limit=1", *more]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [step["cached"] for step in json.loads(done.stdout)["steps"] if step["name"].endswith("unlearn")] == [False]


@pytest.mark.parametrize("ending", ["raylet.kill()", "ray.shutdown = lambda: os._exit(1)", "psutil.Process().kill()"])
def test_rays_agents_and_folder_go_with_the_run_however_it_ends(ending):
    program = f"""
import os, psutil
from vestige.runtime.on_ray.private_ray import private_ray

with private_ray():
    import ray

    (raylet,) = (each for each in psutil.Process().children() if each.name() == "raylet")
    agents = raylet.children()
    for agent in agents:
        agent.suspend()
    print(ray._private.worker._global_node.get_temp_dir_path(), *(agent.pid for agent in agents), flush=True)
    input()
    {ending}
"""
    with running([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        folder, *pids = process.stdout.readline().split()
        home, agents = Path(folder).parent, [psutil.Process(int(pid)) for pid in pids]
        assert agents and home.name.startswith("vestige-") and home.exists()
        process.communicate("\n", timeout=90)
    try:
        assert_all_end(agents)
        wait_for(lambda: not home.exists(), 20)
    finally:
        kill_all(agents)
