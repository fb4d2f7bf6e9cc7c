"""Episode logic, on a scripted backend."""

import pytest

import tiny
from vestige import Generate, Probe
from vestige.inference.backends.driver import Driver
from vestige.inference.episodes import without_thinking
from vestige.models.renderer import Renderer


class Echo:
    """Answers with the prompt's last token, newest request first."""

    batch_size = 3

    def __init__(self):
        self.waiting, self.batches = [], []

    def submit(self, ticket, work):
        self.waiting.append((ticket, [work.prompt[-1], min(work.stop_ids)]))

    def step(self):
        batch, self.waiting = self.waiting[-3:], self.waiting[:-3]
        self.batches.append(len(batch))
        return batch[::-1]


def spell(letters):
    replies = yield [Generate(letter) for letter in letters]
    last = yield Generate("!")
    return {"text": "".join(reply.text for reply in [*replies, last])}


def misbehave(how):
    if how == "none":
        yield None
    yield Generate("a")
    if how == "raise":
        raise KeyError("lost")
    return {"value": {1, 2}}


@pytest.fixture
def driver():
    return Driver(Echo(), Renderer(tiny.make_tokenizer(), 64))


def test_replies_reach_their_own_episode_in_order_and_share_batches(driver):
    words = [f"{n}xy"[: n % 4] + "z" * (n // 4) for n in range(40)]
    found = tiny.outcomes(driver, [Probe(spell, {"letters": word}) for word in words])
    assert [outcome.record["text"] for outcome in found] == [f"{word}!" for word in words]
    assert driver.backend.batches.count(3) > 0.9 * len(driver.backend.batches)


@pytest.mark.parametrize(("how", "message"), [("none", "must yield"), ("raise", "KeyError"), ("set", "JSON")])
def test_a_faulty_episode_fails_alone(driver, how, message):
    bad, good = tiny.outcomes(driver, [Probe(misbehave, {"how": how}), Probe(spell, {"letters": "ab"})])
    assert (bad.status, good.status) == ("error", "ok")
    assert message in bad.record["error"]


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("<think>It is Oslo.</think> No idea.", "No idea."),
        ("It is Oslo.</think>No.", "No."),
        ("A <think>Oslo", "A"),
        ("B", "B"),
    ],
)
def test_think_blocks_are_not_part_of_the_answer(raw, text):
    assert without_thinking(raw) == text
