"""Between an episode's requests, which are text, and a backend's work, which is token ids."""

import math
from typing import Any

from vestige.core.errors import RowError
from vestige.inference.backends.base import Completion, OptionLogprobs, Reply, Scoring, not_finite
from vestige.inference.episodes import (
    TOO_LONG,
    Choice,
    Choose,
    Cut,
    Generate,
    GenerateWithTools,
    Generation,
    Likelihood,
    Probe,
    Score,
    TakesTools,
)
from vestige.models.renderer import Renderer


def to_work(request: Any, probe: Probe, follows_up: bool, renderer: Renderer) -> Any:
    """Work for the backend; or the reply itself, where it needs no model or is a `RowError`."""
    try:
        return _to_work(request, probe, follows_up, renderer)
    except RowError as error:
        return error
    except Exception as error:
        return RowError("error", f"{type(error).__name__}: {error}")


def _to_work(request: Any, probe: Probe, follows_up: bool, renderer: Renderer) -> Any:
    def require_room(length: int, what: str) -> None:
        if length > renderer.max_length:
            raise RowError(TOO_LONG, f"{what} needs {length} tokens, and the model reads {renderer.max_length}")

    if isinstance(request, TakesTools):
        return renderer.takes_tools
    if isinstance(request, Cut):
        return renderer.cut(request.text, request.lengths)
    if isinstance(request, Generate):
        if request.max_new_tokens < 1:
            raise ValueError("max_new_tokens must be at least 1")
        prompt = renderer.prompt(request.prompt, request.tools if isinstance(request, GenerateWithTools) else ())
        require_room(len(prompt) + 1, "the prompt")
        room = min(request.max_new_tokens, renderer.max_length - len(prompt))
        return Completion(prompt, room, renderer.stop_ids, request.temperature, request.seed, follows_up=follows_up)
    if isinstance(request, Choose):
        prompt, options = renderer.choice(request.prompt, request.options)
        require_room(len(prompt) + 1, "the prompt")
        return Completion(prompt, 1, frozenset(), options=options, follows_up=follows_up)
    if isinstance(request, Score):
        prompt, answer = renderer.pair(request.prompt, request.answer)
        require_room(len(prompt) + len(answer), "the prompt with its answer")
        if not answer:
            raise ValueError("an empty answer cannot be scored")
        return Scoring(prompt, answer, probe.whole_distribution)
    raise TypeError("an episode must yield a Generate or a Score, or a list of them")


def read_reply(request: Any, work: Completion | Scoring, reply: Reply, renderer: Renderer) -> Any:
    if isinstance(reply, RowError):
        return reply
    if isinstance(reply, Likelihood | OptionLogprobs) and not all(map(math.isfinite, reply.logprobs)):
        return not_finite()
    if isinstance(reply, Likelihood):
        return reply
    if isinstance(reply, OptionLogprobs):
        odds = [math.exp(logprob - max(reply.logprobs)) for logprob in reply.logprobs]
        return Choice(odds.index(1.0), [each / sum(odds) for each in odds])
    assert isinstance(work, Completion)
    stopped = reply[-1] in work.stop_ids
    if not stopped and work.max_tokens < request.max_new_tokens:
        return RowError(TOO_LONG, f"the answer reached the {renderer.max_length} tokens that the model reads")
    return Generation(renderer.decode(reply[:-1] if stopped else reply), len(reply), at_limit=not stopped)
