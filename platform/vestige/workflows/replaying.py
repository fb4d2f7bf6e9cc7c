"""Trains the recipe of some evidence again, to show that a model's weights come from the cleaned data."""

import math
import tempfile
from collections.abc import Mapping
from typing import Any

from safetensors.torch import load_file

from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.job.schema import Job
from vestige.models.files import ModelFiles, locate
from vestige.models.spec import Trust
from vestige.results.evidence.weights import describe_weights
from vestige.runtime.context import RunContext
from vestige.workflows.experiment import checkpoints_of


def why_not_replayed(evidence: Mapping[str, Any], model: str, data: str, base: str | None) -> str | None:
    """`base` is where the base lies now. Nothing that the evidence says can allow code or pickles to run."""
    if not (recipe := evidence["work"].get("recipe")):
        return "The evidence has no recipe: the model was not retrained on your own files."
    start = {**recipe["base"], "tokenizer": model, **({"path": base} if base else {})}
    start |= {"trust_remote_code": None, "allow_pickle": None}
    sections = {key: recipe.get(key) for key in ("seed", "pretrain", "finetune")}
    with tempfile.TemporaryDirectory() as store:
        job = load_job(
            sections | {"model": start, "data": recipe["data"] | {"path": data}, "benchmarks": [], "store": store}
        )
        assert isinstance(job, Job)
        plan = Plan(job)
        with RunContext(store, job.engine, job.resources, "local") as context:
            trained = checkpoints_of(plan, context, lambda *_: None).get(plan.models["original"])
            again, given = context.located(trained).files, locate(model, trust=Trust())
            if describe_weights(again, None)["sha256"] == describe_weights(given, None)["sha256"]:
                return None
            return (
                f"Training the recipe on {data} gives other weights: {_distance(again, given)}. Either it is not "
                "the data or the base of the model, or this machine, its threads or its libraries differ."
            )


def _distance(first: ModelFiles, second: ModelFiles) -> str:
    one, other = (
        {name: value for path in each.weights for name, value in load_file(path).items()} for each in (first, second)
    )
    if {name: value.shape for name, value in one.items()} != {name: value.shape for name, value in other.items()}:
        return "they have another shape"
    apart = math.hypot(*(float((one[name].double() - other[name].double()).norm()) for name in one))
    size = math.hypot(*(float(each.double().norm()) for each in other.values()))
    return f"their distance is {apart / size:.2g} of their size"
