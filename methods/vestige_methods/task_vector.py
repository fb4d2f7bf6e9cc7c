"""Model state arithmetic (MSA, arXiv 2506.20941).

θ ← θ − gamma·τf + alpha·τr, where τf and τr are what fine-tuning adds to the base: on the forget set, and on as many
retained rows.
"""

from dataclasses import dataclass
from typing import Any

from vestige import Edit, Phases, Workbench, draw, require, stored_as


@stored_as("vestige_methods.task_vector:TaskVector")
@dataclass(kw_only=True)
class TaskVector(Edit):
    runs_model = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.retain_loss != "kl", "retain_loss is nll, or none to leave the retained rows out.")

    def plan_phases(self, phases: Phases) -> Any:
        sample = sorted(phases.retain, key=lambda row: draw("task vector", phases.seed, row.fingerprint))
        lessons = {"forget": phases.forget} | ({"retain": sample[: len(phases.forget)]} if self.uses_retain else {})
        taught = [phases.train(name, phases.base, None, rows) for name, rows in lessons.items()]
        return phases.edit("sum", phases.start, self, lessons.get("retain", []), [phases.base, *taught], lora=None)

    def edit(self, bench: Workbench) -> None:
        base = bench.other(0)
        shares = [-self.gamma, self.alpha] if self.uses_retain else [-self.gamma]
        for number, share in enumerate(shares, 1):
            for name, taught in bench.other(number).items():
                bench.weights[name].add_((taught - base[name]).to(bench.weights[name].device), alpha=share)
