"""The route of a removal, and for retraining its recipe: the base, and how the original was trained on it."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from vestige.core import plugins
from vestige.core.errors import require
from vestige.core.files import read_versioned
from vestige.core.locations import is_hub_id
from vestige.core.sections import keys_of, to_section
from vestige.data.rows import Dataset
from vestige.data.source import SPARED
from vestige.job import trainer_files
from vestige.job.schema import Job, Recipe, Unlearning
from vestige.job.trainer_files import ARGUMENTS, STATE
from vestige.models.files import MANIFEST, ModelFiles, files_of, read_config
from vestige.models.sizes import suited_rate
from vestige.models.spec import ModelSpec
from vestige.training.manifest import MANIFEST_FORMAT
from vestige.training.method import Method, Search
from vestige.training.settings import UnlearnSettings

_USUAL_BATCH, _MOST_EPOCHS = 8, 200
_LENGTH = ("epochs", "max_steps", "until_loss", "catch_up")
_BY_HEART = 5
"""After so many epochs, the last one's loss is about the finished model's."""
_LORA_RATE = 4
_FEWEST_OF_THE_ROWS = 0.9
_Values = dict[str, tuple[Any, str]]
"""By setting: its value, and where that is from."""


def routed(job: Job, data: Dataset) -> Job:
    """A search becomes retraining wherever the base is known, and retraining gets what the model's folder says."""
    unlearn = job.unlearn
    if not (unlearn and job.model) or unlearn.recipe:
        return job
    name = unlearn.method.exact_method if isinstance(unlearn.method, Search) else None
    is_free = name and not unlearn.start and unlearn.given.isdisjoint(keys_of(type(unlearn.method)))
    if not (is_free or unlearn.method.is_exact):
        return job
    is_taught = bool(job.pretrain or job.finetune)
    base, why = (job.model, "the job teaches the data to its model") if is_taught else find_base(job)
    if not base:
        return job
    if name:
        given = {key: getattr(unlearn.settings, key) for key in unlearn.given & {*keys_of(UnlearnSettings)}}
        unlearn = Unlearning(
            name, plugins.find("method", name, Method)(), UnlearnSettings(**given), None, unlearn.given
        )
    if is_taught:
        return replace(job, unlearn=replace(unlearn, recipe=Recipe(base, why)))
    files = files_of(job.model, weights=False)
    _require_same_shape(files, files_of(base, weights=False))
    values = _values(files, unlearn, data)
    unknown = {"tokens"} - values.keys() if any(not row.text for row in data.rows("retain")) else set()
    if not values.keys() & {"epochs", "max_steps"}:
        unknown |= {"until_loss"} - values.keys()
        values["epochs"] = _MOST_EPOCHS, "a limit, since the length is not known"
    elif unlearn.given.isdisjoint(_LENGTH) and "until_loss" not in values and _epochs(values, data) >= _BY_HEART:
        unknown |= {"catch_up"} - values.keys()
    settings = replace(unlearn.settings, **{key: value for key, (value, _) in values.items()})
    recipe = Recipe(base, why, {key: source for key, (_, source) in values.items()}, frozenset(unknown))
    return replace(job, base=base, unlearn=replace(unlearn, settings=settings, recipe=recipe))


def find_base(job: Job) -> tuple[ModelSpec | None, str]:
    """With what says so. It reads with the original's tokenizer, which may have gained a chat template."""
    assert job.model
    model, files = job.model, files_of(job.model, weights=False)
    path, revision, why = None, None, ""
    if isinstance(job.base, ModelSpec):
        path, revision, why = job.base.path, job.base.revision, "it is given"
    elif (files.folder / MANIFEST).exists():
        path, why = _manifest(files).get("start", {}).get("path"), f"{MANIFEST} names it"
    elif files.base:
        path, revision, why = files.base.hub_id or files.base.path, files.base.revision, "adapter_config.json names it"
    elif path := trainer_files.base_on_the_card(files):
        why = "the model card names it"
    if not path or not (is_hub_id(path) or "://" in path or Path(path).exists() or job.base):
        return None, ""
    has_tokenizer = any(files.folder.glob("tokenizer*")) and not files.remote
    tokenizer = model.tokenizer or (model.path if has_tokenizer else None)
    base = job.base if isinstance(job.base, ModelSpec) else replace(model, path=path, revision=revision)
    return replace(base, tokenizer=base.tokenizer or tokenizer), why


def describe(job: Job) -> list[str]:
    """The route, why it is taken, and where each value of its recipe is from."""
    unlearn = job.unlearn
    if not (unlearn and unlearn.recipe):
        is_open = unlearn and isinstance(unlearn.method, Search) and unlearn.method.exact_method
        note = "Route: approximate. The exact one needs the model from before it saw the data: give --base, or `base`."
        return [note] if is_open else []
    recipe = unlearn.recipe
    lines = [f"Route: exact. The base {recipe.base.path} is taught the other rows again, since {recipe.why}."]
    lines += [
        f"  {key}: {to_section(getattr(unlearn.settings, key))} ({source})" for key, source in recipe.sources.items()
    ]
    return lines + [f"  {key}: to be inferred from the model" for key in sorted(recipe.unknown)]


def _manifest(files: ModelFiles) -> dict[str, Any]:
    """Of a model that Vestige taught in one step from a base that had seen none of the data. Any other's is empty."""
    manifest = read_versioned(files.folder / MANIFEST, MANIFEST_FORMAT) if (files.folder / MANIFEST).exists() else {}
    is_taught = manifest.get("method", {}).get("class", "").startswith("Learn") and not manifest.get("inherited")
    return manifest if is_taught else {}


def _values(files: ModelFiles, unlearn: Unlearning, data: Dataset) -> _Values:
    """Each source overrides those before it."""
    given = {key: getattr(unlearn.settings, key) for key in keys_of(UnlearnSettings) if key in unlearn.given}
    is_adapter = bool(files.base or given.get("lora"))
    rate = suited_rate(read_config(files.weights_folder / "config.json")) * (_LORA_RATE if is_adapter else 1)
    values: _Values = {"lr": (rate, "our choice for this width"), "batch_size": (_USUAL_BATCH, "our choice")}
    values |= _from(trainer_files.saved_type(files), "the weights")
    if files.base and "lora" not in given:
        values |= _from(trainer_files.adapter_shape(files), "adapter_config.json")
    has_length = bool(given.keys() & _LENGTH[:-1])
    if own := _manifest(files).get("settings"):
        own = {key: tuple(value) if isinstance(value, list) else value for key, value in own.items() if key != "lora"}
        values |= _from({"tokens": None} | own, MANIFEST)
    else:
        values |= _of_a_trainer(files.folder, data, is_checked=not has_length)
    if has_length:
        values = {key: each for key, each in values.items() if key not in _LENGTH}
    if any(turn["role"] == "user" and turn.get("trained") for row in data.rows("retain")[:1] for turn in row.turns):
        values["tokens"] = "all", "data.train_on"
    return values | _from(given, "the job")


def _of_a_trainer(folder: Path, data: Dataset, is_checked: bool) -> _Values:
    arguments, state = trainer_files.trainer_arguments(folder), trainer_files.trainer_state(folder)
    rows, values = len(data.rows("forget", "forgotten", "retain", SPARED)), _Values()
    if rates := [entry["learning_rate"] for entry in state.get("log_history", ()) if entry.get("learning_rate")]:
        values["lr"] = max(rates), STATE
    names = {"lr": "learning_rate", "weight_decay": "weight_decay", "max_grad_norm": "max_grad_norm"}
    values |= _from({key: float(arguments[name]) for key, name in names.items() if name in arguments}, ARGUMENTS)
    if not values.get("max_grad_norm", [1])[0]:
        values["max_grad_norm"] = 1e9, f"{ARGUMENTS} clips nothing"
    size = arguments.get("per_device_train_batch_size") or state.get("train_batch_size")
    batch = int((size or 1) * arguments.get("gradient_accumulation_steps", 1))
    values |= _from({"batch_size": batch} if size else {}, ARGUMENTS if arguments else STATE)
    # A checkpoint's state may be from before the end.
    steps = state.get("global_step") if (folder / STATE).exists() else state.get("max_steps")
    source = STATE if steps else ARGUMENTS
    if steps and state.get("epoch") and state.get("global_step"):
        an_epoch = round(state["global_step"] / state["epoch"])
        require(
            not is_checked or rows >= _FEWEST_OF_THE_ROWS * (an_epoch - 1) * batch,
            f"By its {STATE}, the model learnt about {an_epoch * batch:,} examples in each epoch, and the data has "
            f"{rows:,} rows. Retraining would lose the others, so give all the data. If your trainer made several "
            "examples of one row, say how long to train, as in finetune.epochs=3.",
        )
        if rows > an_epoch * batch:
            # It ran on several devices, or packed its rows.
            values["batch_size"] = (batch := math.ceil(rows / an_epoch)), f"the steps in {STATE}"
    elif arguments:
        steps = int(arguments.get("max_steps", 0))
        steps = steps if steps > 0 else math.ceil(arguments.get("num_train_epochs", 0) * math.ceil(rows / batch))
    if steps:
        epochs = steps / math.ceil(rows / batch)
        values |= _from({"epochs": int(epochs)} if epochs.is_integer() else {"max_steps": steps}, source)
    if steps and arguments:
        warmup = arguments.get("warmup_steps") or arguments.get("warmup_ratio") or 0
        values["warmup_steps"] = math.ceil(warmup * steps if warmup < 1 else warmup), ARGUMENTS
    return values


def _epochs(values: _Values, data: Dataset) -> float:
    if "epochs" in values:
        return float(values["epochs"][0])
    return float(values["max_steps"][0] * values["batch_size"][0] / max(1, len(data.rows("retain"))))


def _from(values: dict[str, Any], source: str) -> _Values:
    return {key: (value, source) for key, value in values.items()}


def _require_same_shape(original: ModelFiles, base: ModelFiles) -> None:
    own, other = (read_config(each.weights_folder / "config.json") for each in (original, base))
    for key in ("model_type", "hidden_size", "num_hidden_layers", "vocab_size"):
        require(
            own.get(key) == other.get(key),
            f"{base.hub_id or base.path} cannot be the base of {original.hub_id or original.path}: its {key} is "
            f"{other.get(key)}, and not {own.get(key)}. Give the model as it was just before it saw the data.",
        )
