"""RepSelect with its adaptive strength (arXiv 2606.17168).

G is the forget set's summed gradient for a matrix W of an MLP, under an adapter that has first relearnt that set.
With G's top singular triples (U, s, V) and D = diag(1 − min(s)/s): W ← W + a·(I − U D Uᵀ) G (I − V D Vᵀ).
The strength a is the one at which KL(start ‖ now) on retained rows reaches `max_divergence`.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vestige import Edit, Phases, Workbench, require, stored_as

_RANK = 8
_NEGLIGIBLE = 1e-4


@stored_as("vestige_methods.repselect:RepSelect")
@dataclass(kw_only=True)
class RepSelect(Edit):
    components: int = 512
    adapter_lr: float = 0.01
    max_divergence: float = 0.01

    def __post_init__(self) -> None:
        require((self.gamma, self.alpha, self.retain_loss) == (1, 1, "nll"), "it has no gamma, alpha or retain_loss.")
        require(min(self.components, self.max_divergence) > 0, "components and max_divergence must be above 0.")
        require(self.adapter_lr >= 0, "adapter_lr must not be negative.")

    def plan_phases(self, phases: Phases) -> Any:
        chosen = phases.settings.parameters or ("mlp",)
        return phases.edit("edit", phases.start, self, phases.retain, parameters=chosen)

    def edit(self, bench: Workbench) -> None:
        matrices = {name: weight for name, weight in bench.weights.items() if weight.ndim == 2}
        if self.adapter_lr:
            self.relearn(bench, matrices)
        summed = bench.summed_gradient()
        updates = {name: self.filtered(summed.pop(name), bench.seed) for name in matrices}

        def apply(strength: float) -> None:
            for name, weight in matrices.items():
                weight.copy_(bench.start[name]).add_(updates[name], alpha=strength)

        apply(0.0)
        bench.search(apply, self.max_divergence, first=0.05)

    def relearn(self, bench: Workbench, matrices: dict[str, Tensor]) -> None:
        """One pass of plain SGD on an adapter BA, which is left added to the weights."""
        dice = torch.Generator().manual_seed(bench.seed)
        factors = {
            name: (
                w.new_zeros(len(w), _RANK),
                (2 * torch.rand(_RANK, w.shape[1], generator=dice) - 1).to(w) / w.shape[1] ** 0.5,
            )
            for name, w in matrices.items()
        }
        for gradient in bench.gradients():
            for name, (b, a) in factors.items():
                b, a = factors[name] = (
                    b - self.adapter_lr * gradient[name] @ a.T,
                    a - self.adapter_lr * b.T @ gradient[name],
                )
                matrices[name].copy_(bench.start[name]).addmm_(b, a)
            # The next batch's takes as much memory again.
            del gradient

    def filtered(self, gradient: Tensor, seed: int) -> Tensor:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            u, s, v = torch.svd_lowrank(gradient, q=min(self.components + 8, *gradient.shape), niter=4)
        # Near G's rank, min(s) would be 0 and nothing would be left.
        k = min(self.components, int((s > _NEGLIGIBLE * s[0]).sum()) // 2 if self._reaches_rank(s) else len(s))
        u, s, v = u[:, :k], s[:k], v[:, :k]
        return gradient - (u * (s - s[-1:] ** 2 / s)) @ v.T

    def _reaches_rank(self, s: Tensor) -> bool:
        return len(s) < self.components + 8 or bool(s[-1] <= _NEGLIGIBLE * s[0])
