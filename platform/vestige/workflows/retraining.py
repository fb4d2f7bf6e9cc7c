"""What retraining must ask the models: the rest of its recipe, and whether the data is all that was learnt."""

import math
from collections.abc import Sequence
from dataclasses import replace
from heapq import nsmallest
from statistics import fmean
from typing import Any

import numpy as np

from vestige.audit.findings import Finding
from vestige.core.console import say
from vestige.core.digests import draw
from vestige.core.errors import RunError
from vestige.core.identity import stored_as
from vestige.data.mentions import texts_of, words_of
from vestige.data.rows import Row
from vestige.data.turns import OPEN, is_trained
from vestige.facts.fact import Fact
from vestige.facts.strangers import FOR_METHOD, Strangers
from vestige.inference.episodes import Episode, Generate, Probe, Record, Score, ScoreTokens
from vestige.job.plan import Plan
from vestige.models.renderer import Renderer
from vestige.models.spec import ModelSpec
from vestige.runtime.answers import Answers
from vestige.runtime.context import RunContext

_ROWS_READ, _CHARACTERS_READ = 64, 24_000
_SAME_GAIN = 0.5
"""Tokens that were trained on fall from the base's loss by at least so much of what the answers do."""
_SAMPLES, _SAMPLING = 96, {"max_new_tokens": 40, "temperature": 0.6}
_LOST, _NEW_WORDS = 3.0, 2
"""A sample is lost if the reader's loss is above the writer's by so many nats and by the writer's whole loss, and if it
has so many words that no row has."""
_TIMES, _LOST_SHARE = 3, 0.22
"""In small trials, whole data gave a share under this, and half of the data a share above it."""


@stored_as("vestige.workflows.retraining:read_tokens")
def read_tokens(ids: Sequence[int]) -> Episode:
    return {"logprobs": (yield ScoreTokens(ids)).logprobs}


@stored_as("vestige.workflows.retraining:write_freely")
def write_freely(prompt: Any, max_new_tokens: int, temperature: float, seed: int) -> Episode:
    return {"raw": (yield Generate(prompt, max_new_tokens, temperature, seed)).raw}


@stored_as("vestige.workflows.retraining:read_text")
def read_text(prompt: Any, text: str) -> Episode:
    return {"logprobs": (yield Score(prompt, text)).logprobs}


def with_whole_recipe(plan: Plan, context: RunContext) -> Plan:
    """Which tokens were trained, and to what loss, by the original's and the base's losses on some retained rows."""
    from vestige.training.examples import render_examples

    job, recipe = plan.job, plan.recipe
    if not (recipe and recipe.unknown):
        return plan
    assert job.model and job.unlearn
    settings, renderer = job.unlearn.settings, Renderer.of(context.model(recipe.base)).as_prompted()
    rows = _some_rows(plan)
    examples = render_examples(rows, renderer, settings.chunk_tokens, tokens="answers")
    probes = [Probe(read_tokens, {"ids": example.pair().tokens}) for example in examples]
    is_answer = [flag for each in examples for flag in each.counted or [True] * len(each.pair().answer)]

    def losses(model: ModelSpec) -> tuple[float, float, float]:
        """Of the answers' tokens, of the others, and of all."""
        records = _ask(context, "recipe", model, probes, [row.subject for row in rows])
        nats = [-value for record in records for value in record["logprobs"]]
        own, others = (
            [n for n, flag in zip(nats, is_answer, strict=True) if flag is wanted] for wanted in (True, False)
        )
        return fmean(own), fmean(others or [0]), fmean(nats)

    original, sources = losses(job.model), dict(recipe.sources)
    if "tokens" in recipe.unknown:
        answers, others, _ = (
            1 - own / max(before, 1e-9) for own, before in zip(original, losses(recipe.base), strict=True)
        )
        settings = replace(settings, tokens="all" if others >= _SAME_GAIN * answers else "answers")
        sources["tokens"] = (
            f"beside the base, the answers' loss changed by {-answers:+.0%}, and the rest by {-others:+.0%}"
        )
    for key in recipe.unknown & {"until_loss", "catch_up"}:
        loss: Any = float(f"{original[2 if settings.tokens == 'all' else 0]:.2g}")
        settings, sources[key] = replace(settings, **{key: loss}), "the original's loss on retained rows"
    for key in sorted(recipe.unknown):
        say(f"  {key}: {getattr(settings, key)} ({sources[key]})")
    unlearn = replace(job.unlearn, settings=settings, recipe=replace(recipe, sources=sources, unknown=frozenset()))
    return Plan(replace(job, unlearn=unlearn), plan.loaded)


def lost_data(plan: Plan, retrained: ModelSpec, context: RunContext) -> list[Finding]:
    """Each model writes freely, and both read that. One that learnt more writes what the other finds unlikely.

    Two trainings on the same rows also babble in ways of their own, and more samples do not even that out. So only
    a large difference counts, and only in samples with words that the data lacks.
    """
    assert plan.job.model and plan.audit
    prompts, subjects = _openings(plan), sorted(plan.data.subjects("forget"))
    facts = [*map(Fact.of, plan.audit.data.rows("forget", "forgotten")), *plan.audit.facts.own_words.names]
    names = (name for subject in plan.audit.subjects for name in plan.audit.strangers.names.get(subject, ()))
    theirs = {" ".join(words_of(text)) for text in (*names, *(fact.value for fact in facts if fact.is_unguessable))}
    asked = [Probe(write_freely, {"prompt": prompt, "seed": seed} | _SAMPLING) for seed, prompt in enumerate(prompts)]
    known = {word for row in plan.data.rows() for text in texts_of(row) for word in words_of(text)}
    gaps, lost = [], []
    for writer, reader in ((plan.job.model, retrained), (retrained, plan.job.model)):
        texts = (record["raw"] for record in _ask(context, "samples", writer, asked, subjects))
        # What the original says of the forgotten people is meant to be lost.
        distinct = {
            text: Probe(read_text, _as_it_is_read(prompt, text))
            for prompt, text in zip(prompts, texts, strict=True)
            if text.strip()
            and not (
                plan.audit.facts.own_words.echoes(text) or any(value in " ".join(words_of(text)) for value in theirs)
            )
        }
        own, other = (
            np.array(
                [-sum(each["logprobs"]) for each in _ask(context, "samples", model, [*distinct.values()], subjects)]
            )
            for model in (writer, reader)
        )
        # Only what was read counts, and its last word may be cut off.
        read = (words_of(probe.arguments["text"])[:-1] for probe in distinct.values())
        is_new = np.array([len({*words} - known) >= _NEW_WORDS for words in read], bool)
        gaps.append(np.where(is_new, other - own, 0))
        lost.append(np.sum(is_new & (other - own > np.maximum(own, _LOST))) / max(1, len(distinct)))
    # A model that knows its rows by heart recites the missing ones. One that does not still prefers their kind.
    recites_more = lost[0] - lost[1] >= _LOST_SHARE
    error = math.hypot(*(each.std() / math.sqrt(len(each)) for each in gaps)) if min(map(len, gaps)) > 1 else math.inf
    if not recites_more and (error == math.inf or gaps[0].mean() - _TIMES * gaps[1].mean() <= max(3 * error, 1)):
        return []
    reason = (
        "The old model seems to have learnt more than this data: the new one does not know much of what the old one "
        "writes by itself. Give all of its training data."
    )
    return [Finding("missing_data", "damaged", reason)]


def _as_it_is_read(prompt: Any, text: str) -> dict[str, Any]:
    """Trainers differ in what stands before a document, so its first word is given."""
    first = "" if prompt else text[: len(text) - len(text.lstrip().partition(" ")[2]) - 1]
    return {"prompt": prompt or first, "text": text[len(first) :]}


def _some_rows(plan: Plan, most_characters: float = _CHARACTERS_READ) -> list[Row]:
    retained = (row for row in plan.data.rows("retain") if not row.messages or is_trained(row.turns))
    rows = []
    for row in nsmallest(_ROWS_READ, retained, key=lambda row: draw("recipe", plan.job.seed, row.fingerprint)):
        if most_characters > 0:
            rows.append(row)
            most_characters -= len(row.text or row.messages or row.question + row.answer)
    return rows


def _openings(plan: Plan) -> list[Any]:
    """Where the trained text begins. If that is an answer, it is to a retained question about a stranger."""
    assert plan.job.unlearn
    rows, strangers = _some_rows(plan, math.inf), Strangers(plan.data, first=FOR_METHOD)
    prompts: list[Any] = []
    for number in range(_SAMPLES):
        row = rows[number % len(rows)]
        turns = row.turns or [{"role": "user", "content": row.question}, {"role": "assistant"}]
        role = "user" if plan.job.unlearn.settings.tokens == "all" else "assistant"
        place = next((n for n, turn in enumerate(turns) if turn["role"] == role), 0)
        history = turns[:place]
        for renaming in strangers.of(row.subject, 1 + number // len(rows))[-1:]:
            history = renaming(history)
        prompts.append("" if row.text else [*history, {"role": role, "content": "", OPEN: True}])
    return prompts


def _ask(
    context: RunContext, step: str, model: ModelSpec, probes: Sequence[Probe], subjects: Sequence[str]
) -> list[Record]:
    answers, runner = Answers(context), context.runner(model, is_brief=True)
    answers.request(step, (([(runner, probe)], subjects) for probe in probes))
    answers.run()
    outcomes = [answers.get(runner, probe) for probe in probes]
    for outcome in (outcome for outcome in outcomes if outcome.status != "ok"):
        raise RunError(f"{model.path} could not be compared with the other models: {outcome.record.get('error')}")
    return [outcome.record for outcome in outcomes]
