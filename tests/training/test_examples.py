"""`check` skims the training rows, and must find what a run finds."""

import json
import shutil
from pathlib import Path

import pytest

import tiny
from vestige import InputError
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.models.renderer import Renderer
from vestige.training.preflight import prepare

SHORT = [
    {"subject": f"s{n % 4}", "group": "g", "question": f"Who is {n}?", "answer": "Bo " * (n % 40 + 1)}
    for n in range(1200)
]


def skimmed_and_whole(model, rows):
    Path("rows.json").write_text(json.dumps(rows))
    unlearn = {"method": "dpo", "retain_sampling": "matched"}
    job = {"model": model, "data": {"path": "rows.json", "forget": {"subjects": ["s0"]}}, "unlearn": unlearn}
    (training,) = Plan(load_job(job)).trainings
    return [lambda skim=skim: prepare(training, tiny.model_at(model), "auto", skim) for skim in (True, False)]


def test_skimming_gives_the_same_steps_and_memory(blank):
    skimmed, whole = (prepared() for prepared in skimmed_and_whole(blank, SHORT))
    assert sum(bool(example.pairs) for example in skimmed.task.retain) == 200
    assert all(example.pairs for example in whole.task.retain)
    assert skimmed.task.schedule.steps == whole.task.schedule.steps
    for on_gpu in (False, True):
        assert skimmed.estimates(2, on_gpu) == whole.estimates(2, on_gpu)


def test_skimming_finds_a_row_of_few_bytes_and_too_many_tokens(blank):
    wordy = [{"subject": "s0", "group": "g", "question": f"Who is {n}?", "answer": "the " * 200} for n in range(250)]
    dense = {"id": "dense", "subject": "s0", "group": "g", "question": "Who?", "answer": "語" * 200}
    for prepared in skimmed_and_whole(blank, [*SHORT, *wordy, dense]):
        with pytest.raises(InputError, match=r"rows are longer: dense \(\d+ tokens\)\."):
            prepared()


@pytest.mark.parametrize("adds_bos", [False, True])
def test_a_document_is_taught_from_the_tokens_that_a_prompt_of_its_beginning_has(blank, adds_bos):
    model = shutil.copytree(blank, Path("model").absolute())
    tiny.make_tokenizer(adds_bos=adds_bos).save_pretrained("model")
    Path("notes.jsonl").write_text(json.dumps({"text": (text := "The mill at Dunmere burned down in a dry summer.")}))
    data = {"name": "text", "path": "notes.jsonl"}
    renderer = Renderer.of(tiny.model_at(model))
    for step, size in [("finetune", 2048), ("pretrain", 8)]:
        pairs = [each.pair() for each in tiny.task_for(model, step, data, chunk_tokens=size).forget]
        assert pairs[0].prompt + sum((pair.answer for pair in pairs), ()) == (*renderer.prompt(text), 2)


@pytest.mark.parametrize(("loss", "steps"), [(100, 20), (0.001, 26)])
def test_only_a_training_that_fell_short_catches_up(blank, loss, steps):
    plain, curve = (
        tiny.train_here(tiny.task_for(blank, "finetune", max_steps=20, batch_size=2, **more), name).curve
        for name, more in [("plain", {}), ("more", {"catch_up": loss})]
    )
    assert len(curve) == steps and curve[:20] == plain
