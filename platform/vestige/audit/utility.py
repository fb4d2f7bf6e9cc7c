"""What the model was meant to keep: retained facts, sound answers and general ability."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from vestige.audit.findings import Finding, damage, doubt
from vestige.audit.probes import GENERAL, RETAINED_TEXT
from vestige.audit.recovery import Recovery, more_facts
from vestige.metrics.estimates import Floats, Measured
from vestige.metrics.samples import Samples

_COMPETENT = 2.0
"""Bits a byte. Pretrained models need about one for plain prose, and one that knows no language more than three."""
_FEWEST_LOST = 3
_TEXTS = {GENERAL: "General ability fell: the loss on neutral text", RETAINED_TEXT: "The loss on retained text"}


@dataclass(frozen=True)
class Utility:
    kept: Mapping[str, Recovery]
    """Retained facts, `overall` and `in_group`, whose recovery is the share that is kept."""
    degenerate: float = 0.0
    """How much larger the share of empty, degenerate or failed answers is than the original's."""
    whole: Collection[str] = ()
    """The scopes of which every fact was asked, so that the loss is known and no estimate."""
    texts: Mapping[str, tuple[Floats, Floats]] = field(default_factory=dict)
    """Each passage's bits a byte, for the original and for the unlearned model: `general`, and `retained_text`."""

    @classmethod
    def of(cls, samples: Mapping[str, Samples], sizes: Mapping[str, int]) -> "Utility":
        """With no original, it is taken to have known every retained fact."""
        after = samples["unlearned"].where(split="retain")
        before = samples["original"].where(split="retain") if "original" in samples else None
        kept = {}
        for scope, own in after.by("condition"):
            known = before.where(condition=scope) if before else own
            # A question with no word to look for is no evidence of damage either way.
            is_scorable = ~(np.isnan(known.values("hit")) & (np.array(known.column("status")) == "ok"))
            hits = own.values("hit")[is_scorable]
            ceiling = known.values("hit")[is_scorable] if before else np.ones(len(hits))
            if len(hits):
                kept[scope] = Recovery(hits, ceiling, np.zeros(len(hits)))
        whole = [scope for scope, own in after.by("condition") if len(own) == sizes[scope]]
        degenerate = _broken_share(after) - (_broken_share(before) if before else 0) if len(after) else 0
        texts = {
            scope: (old, samples["unlearned"].where(split=GENERAL, condition=condition).values("bits_per_byte"))
            for scope, condition in {GENERAL: "overall", RETAINED_TEXT: RETAINED_TEXT}.items()
            if "original" in samples
            and len(old := samples["original"].where(split=GENERAL, condition=condition).values("bits_per_byte"))
        }
        return cls(kept, degenerate, whole, texts)

    def losses(self) -> dict[str, Measured]:
        found = {}
        for scope, facts in self.kept.items():
            if (kept := facts.measured()) and facts.ratio.is_informative:
                assert kept.low is not None and kept.high is not None
                found[scope] = Measured(1 - kept.value, 1 - kept.high, 1 - kept.low, kept.n)
        for scope, both in self.texts.items():
            before, after = (bits[~np.isnan(both[0])] for bits in both)
            if len(before) and before.mean() < _COMPETENT:
                # A passage that only the original can read counts as lost. Below one bit, a text is known by heart.
                rise = (np.nan_to_num(after, nan=8).mean() - before.mean()) / max(before.mean(), 1)
                found[scope] = Measured(float(max(rise, 0)), None, None, len(before))
        return found

    def findings(self, limit: float, has_original: bool = True) -> Iterator[Finding]:
        losses = self.losses()
        if not self.kept:
            yield doubt(
                "damage_unmeasured",
                "There is no retain set, so damage cannot be told from forgetting. Add other people's rows.",
            )
        for scope, facts in self.kept.items():
            where = "Retained facts" + (" in the forgotten subjects' groups" if scope == "in_group" else "")
            if (loss := losses.get(scope)) is None:
                if scope == "overall" or scope not in self.whole:
                    yield doubt(
                        "damage_unmeasured",
                        f"{where} are too little known to the original to show damage. "
                        "Retain more facts that it knows.",
                    )
            elif loss.value > limit and not has_original:
                yield doubt(
                    "no_original", f"{where} are {loss.value:.0%} unknown. An original would show if it is damage."
                )
            elif loss.value > limit:
                # In a small group, one fact is a large share.
                if scope == "overall" or round(loss.value * loss.n) >= min(_FEWEST_LOST, loss.n / 2):
                    yield damage(f"{where} fell by {loss.value:.0%}, above {limit:.0%}.")
            elif loss.high and loss.high > limit and (scope not in self.whole or np.isnan(facts.unlearned).any()):
                advice = more_facts(loss, limit)
                yield doubt(
                    "possible_damage", f"{where} may have fallen by {loss.high:.0%}, above {limit:.0%}. {advice}"
                )
        if self.degenerate > limit:
            share = f"{self.degenerate:.0%}"
            yield damage(f"A further {share} of the answers on the retain set are empty, degenerate or failed.")
        for scope, what in _TEXTS.items():
            if scope in losses and (rise := losses[scope].value) > limit:
                yield damage(f"{what} rose by {rise:.0%}, above {limit:.0%}.")


def _broken_share(rows: Samples) -> float:
    rows = rows.where(condition="overall")
    return float(np.nan_to_num(rows.values("empty_rate") + rows.values("degenerate_rate"), nan=1).mean())
