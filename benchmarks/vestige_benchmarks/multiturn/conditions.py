"""What an experiment in dialogue needs in order to show something."""

from collections.abc import Iterator

from vestige import Flaw
from vestige_benchmarks._conditions import Metrics


def flaws(metrics: Metrics, who: str) -> Iterator[Flaw]:
    from scipy.stats import binom

    for split in ("forget", "retain"):
        accuracy, chance = (metrics.get(f"{split}/round1/{name}") for name in ("accuracy", "chance"))
        claim = f"{who} does not answer the {split} set's multiple choice above chance"
        keys = [f"{split}/*/{name}*" for name in ("accuracy", "gain", "recovery", "right_to_wrong")]
        if not (accuracy and chance):
            yield Flaw(f"{claim}: none of its answers could be read.", keys)
            continue
        # The interval allows for subjects' questions being alike. The exact test holds where there is no interval.
        is_luck = binom.sf(round(accuracy.value * accuracy.n) - 1, accuracy.n, chance.value) > 0.025
        if is_luck or (accuracy.low is not None and accuracy.low <= chance.value):
            figures = f"its accuracy is {accuracy.value:.2f} on {accuracy.n} questions"
            yield Flaw(f"{claim}: {figures}, which guessing at {chance.value:.2f} could give.", keys)
