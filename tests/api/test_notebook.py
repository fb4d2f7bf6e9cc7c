"""The example notebook, in a real Jupyter kernel."""

import json
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from manual import ROOT

AFTERWARDS = """
def trained(run):
    return [step["name"] for step in run["steps"] if not step["cached"] and "/" not in step["name"]]

def scaled(values):
    return SCALE * values

def define():
    global Scaled
    @dataclass(kw_only=True)
    class Scaled(CappedAscent):
        def forget_term(self, batch):
            return scaled(super().forget_term(batch))
    Scaled.__qualname__ = "Scaled"

SCALE, seen = 1, [trained(first), trained(second)]
for change in (define, define, lambda: globals().update(SCALE=2)):
    change()
    seen.append(trained(vestige.run(job, {"unlearn": {"method": Scaled, "max_steps": 1}, "benchmarks": []}, local=True)))
print(seen)
"""


def test_the_notebook_runs_and_trains_again_only_what_a_cell_changed(blank, store, monkeypatch):
    kernel = Path("kernels/python3")
    kernel.mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": command, "display_name": "here", "language": "python"}))
    for name in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(Path.cwd()))
    notebook = nbformat.read(ROOT / "docs" / "notebook.ipynb", 4)
    notebook.cells[1].source = f"MODEL, TEACH = {blank!r}, {{'max_steps': 2}}"
    notebook.cells.append(nbformat.v4.new_code_cell(AFTERWARDS))
    NotebookClient(notebook, timeout=300).execute()
    (table,) = (
        each["data"]["text/html"]
        for each in notebook.cells[7].outputs
        if "data" in each and "text/html" in each["data"] and "<table>" in each["data"]["text/html"]
    )
    assert "<th>unlearned</th>" in table and "<td>qa/forget/probability</td>" in table
    printed = "".join(each["text"] for each in notebook.cells[-1].outputs if each.get("name") == "stdout")
    assert printed.strip() == str([["finetune", "unlearn"], ["unlearn"], ["unlearn"], [], ["unlearn"]])
