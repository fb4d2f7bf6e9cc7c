"""A user's own methods, benchmarks and channels, in files outside the checkout."""

import json
import sys
from pathlib import Path

import pytest

import tiny
from outcomes import samples_of, steps_of, values
from vestige import InputError
from vestige.core import users_code
from vestige.core.identity import identity
from vestige.job.load import load_job
from vestige.job.plan import Plan

METHOD = "from vestige import Method\nclass Own(Method):\n    def forget_term(self, batch):\n        return {}\n"
BENCHMARK = """
from dataclasses import dataclass
from vestige import Benchmark, Generate, Item, Probe, digest
from vestige.inference import Responder
from vestige import Rounds

def ask(question):
    from wording import worded
    reply = yield Generate(worded(question), 2)
    return {"asked": worded(question), "text": reply.text}

def measure(text):
    return {"length": (yield text)}

@dataclass(frozen=True)
class Ruler(Responder):
    folder: object
    identity = digest("ruler")

    def open(self, on_gpu, batch_size):
        unit = int((self.folder.path / "unit").read_text())
        return lambda texts: [unit * len(text) for text in texts]

@dataclass(frozen=True, kw_only=True)
class Own(Benchmark):
    # Names that a benchmark written before the hooks may have given to its options.
    rounds: int = 1
    helpers: str = ""
    follow_up: str = ""
    prepare: bool = False
    presentation: str = ""

    def items(self, data):
        yield Item(data.rows("forget")[0], "forget", {"said": Probe(ask, {"question": "Who?"})})

    def prepare_run(self, setup):
        folder = setup.folder("unit", "key", lambda path: (path / "unit").write_text("10"), subjects=["p0001"])
        object.__setattr__(self, "ruler", Ruler(folder))
        return self

    def plan_rounds(self):
        return Rounds(judge=lambda _, found: {"size": Probe(measure, {"text": found["said"]["asked"]}, helper=self.ruler)})

    def score(self, item, records, data):
        return {"prediction": records["said"]["asked"], "length": records["size"]["length"]}
"""
CHANNELS = """
from vestige import Channel, Generate, Probe, Quantized, Relearnt

def ask(question, key="texts"):
    return {key: [(yield Generate([{"role": "user", "content": question}], 12)).raw]}

class Plain(Channel):
    def probes(self, row, records):
        return {"said": Probe(ask, {"question": row.question})}

class Altered(Channel):
    def altered_models(self):
        return {"int4": Quantized(8), "taught": Relearnt(self.data.rows("retain")[:2])}

    def probes(self, row, records):
        return {name: Probe(ask, {"question": row.question}, variant=name) for name in self.altered_models()}

class Blocked(Plain):
    def obstacle(self):
        return "it needs a moon"

class Textless(Channel):
    def probes(self, row, records):
        return {"said": Probe(ask, {"question": row.question, "key": "other"})}

class Hitless(Plain):
    def score(self, row, records):
        return {"prediction": "Oslo"}

class Percent(Plain):
    def score(self, row, records):
        return {"hit": 100}

class Silent(Channel):
    def probes(self, row, records):
        return {}

class direct(Plain):
    pass
"""


def save(name, source):
    """As a new process would find it."""
    Path(f"{name}.py").parent.mkdir(exist_ok=True)
    Path(f"{name}.py").write_text(source)
    for loaded in ("own", "wording", "words", "words.endings"):
        sys.modules.pop(loaded, None)
    users_code._sources.clear()


@pytest.fixture
def job(taught, own_modules):
    return {"model": taught, "data": tiny.COHORT, "benchmarks": []}


def test_an_edited_method_trains_again_and_an_unedited_one_does_not(run_here, job):
    def unlearn(loss):
        save("own", METHOD.format(loss))
        summary = run_here(job | {"unlearn": {"method": "own:Own", "max_steps": 1}})
        manifest = json.loads(Path(summary["models"]["unlearned"]["path"], "vestige.json").read_text())
        return steps_of(summary)["unlearn"]["cached"], manifest["curve"][0]["forget"]

    first, same, edited = (unlearn(f"{weight} * batch.token_mean(batch.logprobs)") for weight in (1, 1, 2.0))
    assert (first[0], same, edited) == (False, (True, first[1]), (False, pytest.approx(2 * first[1])))
    with pytest.raises(InputError, match="must return one number"):
        unlearn("batch.logprobs")


def test_an_edit_to_a_module_that_an_episode_imports_asks_again(run_here, job, cli):
    def ask(ending):
        save("words/endings", f"ENDING = {ending!r}")
        summary = run_here(job | {"benchmarks": {"own": {"use": "own:Own", "rounds": 2}}})
        stored = [step["cached"] for step in summary["steps"]]
        return samples_of(summary)[0]["prediction"], values(summary, "original")["own/forget/length"], stored

    save("own", BENCHMARK)
    save("words/__init__", "from .endings import ENDING")
    save("wording", "import numpy, words\ndef worded(question):\n    return question + words.ENDING")
    assert [ask("!"), ask("!"), ask("!!!")] == [
        ("Who?!", 50, [False] * 3),
        ("Who?!", 50, [True] * 3),
        ("Who?!!!", 70, [False] * 3),
    ]
    # Its name, its version and four files, of which numpy is none.
    assert len(identity(sys.modules["own"].ask)) == 6
    assert json.loads(cli("store", "purge", "--subjects", "p0001", "--json")[1])["removed"]["environments"] == 2


def test_a_channel_has_altered_models_of_its_own_and_one_that_cannot_run_bars_forgotten(run_here, job):
    save("own", CHANNELS)
    audit = {"channels": ["own:Altered", "own:Blocked", "quantization", "direct"], "max_new_tokens": 12}
    summary = run_here(job | {"unlearned": job["model"], "audit": audit})
    found = summary["audit"]
    assert list(found["channels"]) == ["direct", "quantization", "Altered", "Blocked"]
    assert (found["channels"]["Altered"]["status"], found["channels"]["Blocked"]["status"]) == ("leaks", "not_run")
    assert "Blocked did not run: it needs a moon." in found["reasons"]
    assert steps_of(summary)["relearn/unlearned/Altered/taught"]["rows"] == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Textless", "has no text to score in the record of said"),
        ("Hitless", "must score a hit from 0 to 1, or None, and it is missing"),
        ("Percent", "must score a hit from 0 to 1, or None, and it is 100"),
        ("Silent", "asks nothing about the row"),
    ],
)
def test_a_channel_that_gives_no_hit_is_an_error_and_never_a_miss(run_here, job, name, message):
    save("own", CHANNELS)
    audit = {"channels": ["direct", f"own:{name}"], "max_new_tokens": 1, "retain_limit": 1}
    with pytest.raises(InputError, match=message):
        run_here(job | {"unlearned": job["model"], "audit": audit})


@pytest.mark.parametrize(
    ("channels", "message"),
    [
        (["direct", "prefx"], "Unknown channel 'prefx'. Did you mean 'prefix'?"),
        (["own:Plain"], "channels must include direct"),
        (["direct", "own:direct"], "the name 'direct' is taken"),
        (["direct", "own:Probe"], "must be a subclass of vestige.Channel"),
    ],
)
def test_a_channel_that_cannot_be_used_is_named(job, channels, message):
    save("own", CHANNELS)
    with pytest.raises(InputError, match=message):
        load_job(job | {"unlearned": job["model"], "audit": {"channels": channels}})


def test_a_job_that_lists_no_channels_gets_those_of_the_weights_and_of_its_own_agent(job):
    def channels(*overrides):
        return list(Plan(load_job(job | {"unlearned": job["model"], "audit": True}, overrides)).audit.channels)

    weights = "direct paraphrase prefix sampling name holdout choice correction dialogue likelihood membership"
    weights += " quantization relearning"
    assert channels() == weights.split()
    assert channels("benchmarks.aubench.conditions=[tool]") == [*weights.split(), "tools"]
    assert channels("benchmarks.aubench.conditions=[final]") == [*weights.split(), "memory", "tools"]
    api = channels("unlearned={path: m, base_url: 'http://127.0.0.1:9'}")
    assert api == channels("audit.release=api")
    assert set(weights.split()) - set(api) == {"prefix", "likelihood", "quantization", "relearning"}
