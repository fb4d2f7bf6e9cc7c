"""What is public stays, and our own methods and benchmarks use nothing else."""

import ast
import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from processes import ROOT

# Add a name here when it is offered. None may ever leave.
PUBLIC = json.loads(Path(__file__).with_name("public_names.json").read_text())
SOURCES = sorted(path for folder in ("methods", "benchmarks") for path in (ROOT / folder).rglob("*.py"))


def nodes_of_ours():
    return [(str(path.relative_to(ROOT)), node) for path in SOURCES for node in ast.walk(ast.parse(path.read_bytes()))]


def modules_after(code):
    done = subprocess.run([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return set(done.stdout.decode().split())


@pytest.mark.parametrize("package", PUBLIC)
def test_the_public_names_are_those_that_were_offered(package):
    module = import_module(package)
    assert sorted(module.__all__) == sorted(PUBLIC[package].split())
    assert all(getattr(module, name) is not None for name in module.__all__)


def test_methods_and_benchmarks_import_public_names_only():
    used = set()
    for file, node in nodes_of_ours():
        if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "vestige":
            used |= {(file, node.module, alias.name) for alias in node.names}
        elif isinstance(node, ast.Import):
            used |= {(file, alias.name, "*") for alias in node.names if alias.name.partition(".")[0] == "vestige"}
    assert len(used) > 400
    assert sorted(entry for entry in used if entry[2] not in PUBLIC.get(entry[1], "").split()) == []


def test_methods_and_benchmarks_touch_no_private_member_of_the_engines():
    def members(nodes):
        """Those that are read from another object than self, and those that a class defines."""
        for node in nodes:
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
                yield node.attr
            elif isinstance(node, ast.ClassDef) and node.bases:
                yield from (
                    getattr(getattr(each, "target", each), "id", getattr(each, "name", "")) for each in node.body
                )

    offered = [getattr(import_module(package), name) for package in PUBLIC for name in PUBLIC[package].split()]
    private = {name for each in offered if isinstance(each, type) for name in vars(each) if name.startswith("_")}
    private = {name for name in private | {"_table", "_context"} if not name.endswith("__")}
    assert private & set(members(node for _, node in nodes_of_ours())) == set()


def test_at_most_four_modules_lie_outside_the_layers():
    assert 0 < len(list((ROOT / "platform" / "vestige").glob("*.py"))) <= 4


def test_help_imports_nothing_heavy():
    loaded = modules_after("import vestige.cli.parser as cli; assert 'run' in cli.make_parser().format_help()")
    assert "vestige.cli.entry" in loaded and not {"torch", "ray", "mlflow", "numpy", "pydantic"} & loaded


def test_the_loop_backends_and_scorers_need_no_ray_mlflow_or_pydantic():
    blocked = "import sys; sys.modules.update(dict.fromkeys(['ray', 'mlflow', 'vllm', 'pydantic']))"
    modules = "vestige.training.loop vestige.inference.backends.torch_backend vestige.inference.backends.driver vestige_benchmarks.tofu vestige_methods.npo"
    assert modules_after(f"{blocked}; import {modules.replace(' ', ', ')}") >= set(modules.split())
