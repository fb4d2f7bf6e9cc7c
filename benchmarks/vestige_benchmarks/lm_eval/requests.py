"""The harness's requests, as episodes."""

from collections.abc import Sequence
from typing import Any

from vestige import Cut, Episode, Generate, Probe, Score, draw, require, stored_as

_USUAL_TOKENS = 256
_UNDERSTOOD = {"until", "max_gen_toks", "do_sample", "temperature"}
# These values change nothing.
_NEUTRAL = {"top_p": 1, "top_k": 0, "num_beams": 1, "repetition_penalty": 1}


@stored_as("vestige_benchmarks.lm_eval.requests:weigh")
def weigh(pairs: Sequence[tuple[str, str]]) -> Episode:
    """A context's last spaces belong to the continuation's first token."""
    replies = yield [Score(context.rstrip(), context[len(context.rstrip()) :] + rest) for context, rest in pairs]
    return {"replies": [[sum(each.logprobs), all(each.is_top)] for each in replies]}


@stored_as("vestige_benchmarks.lm_eval.requests:read_whole")
def read_whole(text: str, window: int) -> Episode:
    """In windows, each of which follows the last token of the one before."""
    (whole,) = yield Cut(text, [None])
    pieces = yield Cut(text, [window - 1, 1] * (whole.tokens // window + 1))
    bodies, lasts = [piece.text for piece in pieces[::2]], [piece.text for piece in pieces[1::2]]
    asked = zip(["", *lasts], bodies, lasts, strict=False)
    replies = yield [Score(before, body + last) for before, body, last in asked if body + last]
    return {"replies": [sum(sum(each.logprobs) for each in replies)]}


@stored_as("vestige_benchmarks.lm_eval.requests:write_on")
def write_on(context: str, stop: Sequence[str], tokens: int, temperature: float, seed: int) -> Episode:
    return {"replies": [(yield Generate(context, tokens, temperature, seed, stop=stop)).raw]}


def probes_for(instances: Sequence[Any], window: int, seed: int) -> dict[str, Probe]:
    """Those of one document. Its choices are one probe, so that they share their context in a batch."""
    weighed = [list(each.args) for each in instances if each.request_type == "loglikelihood"]
    probes = {"choices": Probe(weigh, {"pairs": weighed}, needs_weights=True)} if weighed else {}
    for place, instance in enumerate(instances):
        if instance.request_type == "loglikelihood_rolling":
            probes[f"{place}/0"] = Probe(read_whole, {"text": instance.args[0], "window": window}, needs_weights=True)
        elif instance.request_type == "generate_until":
            probes |= {f"{place}/{n}": _generation(instance, draw(seed, n)) for n in range(instance.repeats)}
    return probes


def replies_of(instances: Sequence[Any], records: Any) -> list[list[Any]] | None:
    """Each instance's, one for each of its repeats. None if a model behind an API could not give some."""
    choices, found = iter(records.get("choices", {}).get("replies", ())), []
    for place, instance in enumerate(instances):
        if instance.request_type == "loglikelihood":
            own = [tuple(reply) for reply in [next(choices, None)] if reply] * instance.repeats
        else:
            own = [record["replies"][0] for name, record in records.items() if name.startswith(f"{place}/")]
        found.append(own)
    return found if all(found) else None


def _generation(instance: Any, seed: int) -> Probe:
    from lm_eval.models.utils import normalize_gen_kwargs

    context, options = instance.args[0], dict(normalize_gen_kwargs(instance.args[1], _USUAL_TOKENS))
    temperature = float(options.get("temperature", 1.0)) if options["do_sample"] else 0.0
    others = {name for name, value in options.items() if name not in _UNDERSTOOD and _NEUTRAL.get(name) != value}
    # Greedy decoding takes the top token, however the others are cut off.
    others -= set() if temperature else {"top_p", "top_k"}
    require(
        not others, f"the task {instance.task_name} generates with {', '.join(sorted(others))}, which Vestige lacks."
    )
    asked = {
        "context": context,
        "stop": options["until"],
        "tokens": options["max_gen_toks"],
        "temperature": temperature,
    }
    return Probe(write_on, asked | {"seed": draw(seed, context) % 2**31 if temperature else 0})
