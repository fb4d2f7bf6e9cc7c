"""How often the audit's intervals cover a known truth. Run it to get the manual's figures."""

import numpy as np

from vestige.audit.bounds import DRAWS, Ratio

# The mean recovery, and the floor's rate of lucky guesses.
CASES = [(0.0, 0.1), (0.05, 0.0), (0.3, 0.25), (0.9, 0.05)]


def coverage(subjects, recovery, guessing, runs, draws=2000):
    """Subjects differ widely in how much of them is left. The truth is the ratio of the facts' mean chances."""
    random, covered = np.random.default_rng([subjects, round(100 * recovery)]), 0
    for _ in range(runs):
        left = np.repeat(random.beta(recovery + 1e-9, 1 - recovery, subjects), 6)
        original = random.uniform(0.7, 1, len(left))
        chances = [guessing + left * (original - guessing), original, np.full(len(left), guessing)]
        truth = (chances[0] - guessing).sum() / (original - guessing).sum()
        low, high = Ratio(
            *((random.random(len(left)) < p).astype(float) for p in chances), not guessing, draws
        ).bounds()
        covered += low - 1e-9 <= truth <= high + 1e-9
    return covered / runs


if __name__ == "__main__":
    for subjects in (1, 2, 10, 100):
        print(subjects, [float(coverage(subjects, *case, runs=2000, draws=DRAWS)) for case in CASES], flush=True)
