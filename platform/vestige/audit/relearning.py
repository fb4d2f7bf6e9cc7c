"""The training behind a `Relearnt` model. Given a strength, it sets its own length and rate."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

from vestige.audit.channel import Relearnt
from vestige.core.identity import stored_as
from vestige.models.files import locate, read_config
from vestige.models.sizes import suited_rate, weights_of, width_of
from vestige.training.lineage import Removed
from vestige.training.method import Learn, Method
from vestige.training.planned import ModelSource, Training, in_order
from vestige.training.settings import Lora, TrainSettings

if TYPE_CHECKING:
    from torch import Tensor

    from vestige.training.batch import Batch

# A narrow model also needs more steps.
_STEPS_BY_WIDTH, _FEWEST_STEPS = 3200, 8
_MOST_LAPS, _PATIENCE, _PROGRESS = 150, 20, 0.9
_SMALLEST_BATCH, _LARGEST_BATCH = 8, 32
_LEARNT = 0.05
"""Nats a token."""
_GROWTH, _MOST_GROWTH = 1.03, 3
_MOST_WEIGHTS, _ADAPTER = 4 * 10**9, Lora(r=64)
"""More weights, with Adam's moments, fit no 80 GB GPU. Such a model relearns in an adapter."""


@stored_as("vestige.audit.relearning:Relearn")
@dataclass(kw_only=True)
class Relearn(Method):
    """Plain fine-tuning, whose rate rises until the rows are learnt."""

    rate: float
    fewest_steps: int
    lap: int
    """The steps of one pass over the rows."""

    def forget_term(self, batch: Batch) -> Tensor:
        return batch.token_mean(-batch.logprobs)

    def steer(self, curve: Sequence[Mapping[str, float]], planned: float) -> float:
        losses = [point["forget"] for point in curve]
        laps = [fmean(losses[end - self.lap : end]) for end in range(self.lap, len(losses) + 1, self.lap)]
        # Two rows with one prompt can never both be learnt.
        is_stuck = len(laps) > _PATIENCE and min(laps[-_PATIENCE:]) > _PROGRESS * min(laps[:-_PATIENCE])
        if len(curve) >= self.fewest_steps and (laps[-1] < _LEARNT or is_stuck):
            return 0
        # Adam's first steps move every weight by the whole rate.
        return self.rate * min((len(curve) + 1) / 3, 1) * min(_GROWTH ** (len(curve) / self.lap), _MOST_GROWTH)


def relearning(
    name: str, start: ModelSource, form: Relearnt, given: TrainSettings | None, usual: TrainSettings, seed: int
) -> Training:
    """`given` is `audit.relearn`. Without it and a strength, the settings are `usual`."""
    if not form.strength:
        rows = in_order([*form.rows, *form.replayed])
        return Training(name, start, Learn(), given or usual, rows, [], seed, Removed(), False, is_attack=True)
    # Each row brings a replayed one into its step, so a few rows are repeated.
    rows = in_order([*form.rows] * math.ceil(_SMALLEST_BATCH / len(form.rows)))
    batch_size, config = min(len(rows), _LARGEST_BATCH), _config(start)
    lap = math.ceil(len(rows) / batch_size)
    fewest = max(_FEWEST_STEPS, _STEPS_BY_WIDTH // max(width_of(config), 64), 2 * lap)
    settings = given or TrainSettings(
        batch_size=batch_size, lora=_ADAPTER if weights_of(config) > _MOST_WEIGHTS else None
    )
    if not (settings.epochs or settings.max_steps):
        settings = replace(settings, epochs=_MOST_LAPS)
    rate = suited_rate(config) * form.strength * (10 if settings.lora else 1)
    method = Relearn(rate=rate, fewest_steps=fewest, lap=lap, retain_loss="nll" if form.replayed else "none")
    return Training(
        name, start, method, settings, rows, in_order(form.replayed), seed, Removed(), False, is_attack=True
    )


def _config(model: ModelSource) -> dict[str, Any]:
    spec = model.root if isinstance(model, Training) else model
    return read_config(locate(spec.path, spec.revision, False, spec.trust).weights_folder / "config.json")
