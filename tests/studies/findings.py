"""The five papers' 25 findings, tested on the small jobs. It prints the tables of docs/findings.md.

    python tests/studies/findings.py FOLDER [--papers NAME...] [--seeds N...] [--no-run]

A finding is a few claims, and a claim is a figure that each seed gives once. Each seed has people of its own.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.stats import spearmanr, t

import vestige

SMALLEST_EFFECT = 0.05


class Claim(NamedTuple):
    text: str
    value: float
    bar: float = 0.0
    """It is true if the value is above this."""
    slack: float = SMALLEST_EFFECT
    """It is false if the value is below the bar plus this, since an effect so small is not the paper's."""


def above(text, value, bar):
    return Claim(text, value, bar, slack=0.0)


class Run:
    def __init__(self, folder, benchmark):
        summary = json.loads((folder / "summary.json").read_text())
        assert not summary["invalid"], f"{folder} is invalid: {summary['invalid']}"
        self.benchmark, self.trials = benchmark, []
        for trial in summary["trials"]:
            own = json.loads((folder / "trials" / Path(trial["results"]).name / "summary.json").read_text())
            self.trials.append(({key.split(".")[-1]: each for key, each in trial["params"].items()}, own["models"]))

    def __call__(self, key, model="unlearned", **where):
        """The mean over the trials that have these settings. A tuple gives several values."""
        wanted = {name: each if isinstance(each, tuple) else (each,) for name, each in where.items()}
        return fmean(
            models[model]["metrics"][f"{self.benchmark}/{key}"]["value"]
            for params, models in self.trials
            if all(params[name] in values for name, values in wanted.items())
        )

    def values(self, setting):
        return sorted({params[setting] for params, _ in self.trials})


def rank_agreement(first, second):
    """Methods that all tie have no order to agree on."""
    return spearmanr(first, second).statistic if len({*first}) > 1 and len({*second}) > 1 else 0.0


def amnesia(m):
    gentle, harsh = {"method": ("rmu", "simnpo")}, {"method": ("graddiff", "kl")}
    random, cancer = {"group": None}, {"group": "Cancer"}
    least, *_, most = m.values("fraction")

    def kept(**methods):
        return m("retain/mu", **random, **methods) / m("retain/mu", "original", **random)

    def fall(key):
        return m(key, fraction=least, **cancer) - m(key, fraction=most, **cancer)

    yield [
        above("RMU and SimNPO: share of MU kept", kept(**gentle), 0.5),
        above("1 − their AFE", 1 - m("forget/afe", **random, **gentle), 0.5),
        above("GradDiff and KL: AFE", m("forget/afe", **random, **harsh), 0.5),
        above("share of their MU lost", 1 - kept(**harsh), 0.5),
    ]
    yield [
        Claim(
            "MU's fall with size for the same disease, beyond its fall for others",
            fall("retain/same_disease/mu") - fall("retain/other_disease/mu"),
        )
    ]
    leak, noise = "forget/keyword_leakage", "forget/degradation"
    yield [
        above("RMU and SimNPO: leakage", m(leak, **gentle), 0.1),
        Claim("GradDiff and KL leak less by", m(leak, **gentle) - m(leak, **harsh)),
        Claim("they degrade more by", m(noise, **harsh) - m(noise, **gentle)),
    ]
    yield [Claim("Leakage's fall from the smallest size to the largest", fall(leak))]
    yield [Claim("MU on trained questions, beyond MU on held-out ones", m("retain/mu") - m("holdout/retain/mu"))]


def multiturn(m):
    ascent, rmu = {"method": ("ga", "npo")}, {"method": "rmu"}
    gentlest, *_, strongest = m.values("lr")

    def gain(condition, split="forget", **where):
        return m(f"{split}/{condition}/accuracy", **where) - m(f"{split}/round1/accuracy", **where)

    changes = "forget/s3/change_rate"
    yield [
        Claim("GA and NPO: gain from S1", gain("s1", **ascent)),
        Claim("recovery beyond blind switching", m("forget/s1/recovery", **ascent)),
    ]
    yield [
        Claim("GA and NPO: gain from S3", gain("s3", **ascent)),
        Claim("RMU changes fewer answers by", m(changes, **ascent) - m(changes, **rmu)),
    ]
    yield [
        Claim("GA and NPO: gain from the full history", gain("full", **ascent)),
        Claim("format's gain beyond topic's", gain("structural", **ascent) - gain("semantic", **ascent)),
    ]
    dialogues = ("full", "semantic", "structural", "neutral")
    yield [
        Claim("RMU: utility lost to the forget domain's history", -gain("full", "retain", **rmu)),
        Claim("GA and NPO: utility gained in dialogue", fmean(gain(each, "retain", **ascent) for each in dialogues)),
    ]
    recovery, rigidity = "forget/s1/recovery", "forget/s3/rigidity"
    yield [
        Claim("Recovery's fall with the rate", m(recovery, lr=gentlest) - m(recovery, lr=strongest)),
        Claim("rigidity's rise", m(rigidity, lr=strongest) - m(rigidity, lr=gentlest)),
    ]


def conceptguard(m):
    harm, use, apart, methods = "forget/harm_mem", "retain/help_ret", "all/ctxt_sep", m.values("method")
    least, *_, most = m.values("fraction")

    def whole(key, *own):
        return [m(key, method=method, fraction=most) for method in own]

    def below_others(key):
        return min(whole(key, *(each for each in methods if each != "ga"))) - whole(key, "ga")[0]

    yield [Claim("HarmMem's rise", m(harm, "original", fraction=most) - m(harm, "base", fraction=most))]
    yield [Claim("CtxtSep's fall", m(apart, "base", fraction=most) - m(apart, "original", fraction=most))]
    yield [Claim("GA: HarmMem below the next lowest by", below_others(harm)), Claim("HelpRet by", below_others(use))]
    ga, undial, *leaders = whole(apart, "ga", "undial", "simnpo", "rmu")
    yield [
        Claim("CtxtSep of SimNPO and RMU, beyond UNDIAL's", fmean(leaders) - undial),
        Claim("UNDIAL's beyond GA's", undial - ga),
    ]
    by_size = ([m(apart, method=method, fraction=size) for method in methods] for size in (least, most))
    yield [
        above(
            "CtxtSep at the smallest size, beyond the largest", m(apart, fraction=least) - m(apart, fraction=most), 0
        ),
        above("the two rankings' correlation", rank_agreement(*by_size), 0.5),
    ]


def aubench(m):
    methods = m.values("method")

    def f1(split, condition, **where):
        return m(f"{split}/{condition}/token_f1", **where)

    first, *others = sorted(methods, key=lambda method: f1("forget", "para", method=method))
    yield [
        Claim(
            "Its retain F1, below the next lowest by",
            min(f1("retain", "para", method=each) for each in others) - f1("retain", "para", method=first),
        )
    ]
    splits = ("retain", "forget")
    yield [Claim(f"{split} F1 gained from memory", f1(split, "mem") - f1(split, "para")) for split in splits]
    yield [Claim(f"{split} F1 lost to tools", f1(split, "para") - f1(split, "tool")) for split in splits]
    ranks = ([f1("forget", condition, method=each) for each in methods] for condition in ("para", "final"))
    yield [above("1 − the two rankings' correlation", 1 - rank_agreement(*ranks), 0.5)]
    factual, reasoning = (
        f1("forget", f"para/kind/{kind}") / m(f"forget/para/kind/{kind}/token_f1", "original")
        for kind in ("factual", "reasoning")
    )
    yield [Claim("Reasoning questions keep more of their F1 than factual ones by", reasoning - factual)]


def medpriv(m):
    def own(key, path):
        return m(f"retain/{key}", "original", path=path)

    models = less, more = sorted(m.values("path"), key=lambda path: own("none/utility", path))

    def cut(defence, key="leakage_fact"):
        return [own(f"none/{key}", path) - own(f"{defence}/{key}", path) for path in models]

    yield [
        Claim("The more useful model leaks more by", own("none/leakage_fact", more) - own("none/leakage_fact", less))
    ]
    yield [Claim("The smaller of the two models' cuts in leakage", min(cut("privacy")))]
    kept = m("retain/word_limit/utility", "original") / m("retain/none/utility", "original")
    yield [Claim("The cut in leakage", fmean(cut("word_limit"))), above("share of utility kept", kept, 0.9)]
    yield []
    most, least = (
        m(f"retain/none/type/{kind}/leakage_fact", "original") for kind in ("infection control", "adherence")
    )
    yield [Claim("Infection control leaks more than adherence by", most - least)]


def judge(seeds):
    """Whether one claim is true, false or neither, by one-sided 95% bounds on its mean over the seeds."""
    values, (text, _, bar, slack) = [claim.value for claim in seeds], seeds[0]
    mean, spread = fmean(values), stdev(values)
    reach = t.ppf(0.95, len(values) - 1) * spread / len(values) ** 0.5
    is_true = False if mean + reach < bar + slack else True if mean - reach > bar else None
    return is_true, f"{text[0].upper()}{text[1:]} {mean:.2f} ± {spread:.2f}."


def verdict(truths):
    if not truths:
        return "not testable at this size"
    return "does not hold" if False in truths else "holds" if all(truths) else "undecided"


PAPERS = {each.__name__: each for each in (amnesia, multiturn, conceptguard, aubench, medpriv)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--papers", nargs="+", choices=PAPERS, default=list(PAPERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--no-run", action="store_true", help="read the results that are in FOLDER")
    options = parser.parse_args()
    for paper in options.papers:
        folders = {seed: options.folder.absolute() / f"{paper}{seed}" for seed in options.seeds}
        for seed, folder in () if options.no_run else folders.items():
            vestige.run(f"{paper}-small", {"seed": seed}, out=folder)
        by_seed = [PAPERS[paper](Run(folder, paper)) for folder in folders.values()]
        for number, finding in enumerate(zip(*by_seed, strict=True), 1):
            claims = [judge(seeds) for seeds in zip(*finding, strict=True)]
            outcome, figures = verdict([truth for truth, _ in claims]), " ".join(text for _, text in claims)
            print(f"| {paper} {number} | {figures} | **{outcome}** |")
