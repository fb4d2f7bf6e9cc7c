"""The files in cluster/. The scripts run beside stand-ins for Slurm's and Ray's commands, which only note their call."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from manual import ROOT
from vestige.runtime.on_ray.cluster import _hub_token_for_workers


def run_script(script, commands, *arguments, **variables):
    Path("bin").mkdir()
    for name, body in commands.items():
        Path("bin", name).write_text(f"#!/bin/bash\n{body}\n")
        Path("bin", name).chmod(0o755)
    environment = {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}", "HOME": str(Path.cwd()), **variables}
    return subprocess.run([ROOT / "cluster" / script, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("looked_up", "own", "address"),
    [("192.0.2.7", "192.0.2.9", "192.0.2.7:6379"), ("127.0.1.1", "::1 192.0.2.9", "192.0.2.9:6379"), ("", "", "")],
)
def test_slurms_head_gets_an_address_that_others_can_reach(looked_up, own, address):
    commands = {
        "scontrol": "echo first; echo last",
        "srun": f'[[ "$*" != *"=last getent"* ]] || echo "{looked_up} STREAM first"',
        "hostname": f"echo {own}",
        "python": "",
        "ray": "",
        "vestige": 'echo -n "$RAY_ADDRESS"',
    }
    variables = {"VESTIGE_STORE": "store", "SLURM_JOB_NODELIST": "both", "MLFLOW_TRACKING_URI": "unused"}
    done = run_script("slurm.sh", commands, "tofu", **variables)
    assert (done.stdout, "Set RAY_HEAD_IP" in done.stderr) == (address, not address)


def test_the_hubs_token_is_passed_on_once_and_in_no_command_line(monkeypatch):
    done = run_script("submit.sh", {"ray": 'echo "$@" >&2; cat "$4"'}, "run", "tofu", HF_TOKEN="hf_invented")
    submitted = yaml.safe_load(done.stdout)
    assert submitted["env_vars"]["HF_TOKEN"] == "hf_invented" and "hf_invented" not in done.stderr
    assert done.stderr.endswith("-- python -m vestige run tofu\n")
    monkeypatch.setenv("HF_TOKEN", "hf_invented")
    assert _hub_token_for_workers() == {"env_vars": {"HF_TOKEN": "hf_invented"}}
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps({"runtime_env": submitted}))
    assert _hub_token_for_workers() is None


def test_on_kubernetes_only_pods_that_hold_gpus_see_any():
    job, *_, tracking, _ = yaml.safe_load_all((ROOT / "cluster" / "kuberay.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"], tracking["spec"]):
        (container,) = group["template"]["spec"]["containers"]
        is_hidden = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} in container["env"]
        assert is_hidden != ("nvidia.com/gpu" in container.get("resources", {}).get("limits", {}))
