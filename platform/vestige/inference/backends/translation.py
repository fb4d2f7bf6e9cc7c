"""Between an episode's requests, which are text, and a backend's work, which is token ids."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from vestige.core.errors import RowError
from vestige.data.turns import OPEN
from vestige.inference.backends.base import Completion, OptionLogprobs, Reply, Scoring, not_finite
from vestige.inference.episodes import (
    TOO_LONG,
    Choice,
    Choose,
    Cut,
    Generate,
    GenerateWithTools,
    Generation,
    GradientNorm,
    Likelihood,
    Probe,
    Score,
    ScoreTokens,
    TakesTools,
    before_stops,
)
from vestige.models.renderer import Prompt, Renderer, Tokens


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
        is_drafted = probe._draft and not (follows_up or request.temperature or isinstance(request, GenerateWithTools))
        draft = _draft(request.prompt, probe._draft or "", renderer)[: room - 1] if is_drafted else ()
        stops = partial(_has_stopped, request.stop, renderer) if request.stop else None
        return Completion(
            prompt, room, renderer.stop_ids, request.temperature, request.seed, (), follows_up, draft, stops
        )
    if isinstance(request, Choose):
        prompt, options = renderer.choice(request.prompt, request.options)
        require_room(len(prompt) + 1, "the prompt")
        return Completion(prompt, 1, frozenset(), options=options, follows_up=follows_up)
    if isinstance(request, ScoreTokens):
        return Scoring(tuple(request.ids[:1]), tuple(request.ids[1:]))
    if isinstance(request, Score):
        prompt, answer = renderer.pair(request.prompt, request.answer)
        require_room(len(prompt) + len(answer), "the prompt with its answer")
        if not answer:
            raise ValueError("an empty answer cannot be scored")
        if isinstance(request, GradientNorm):
            if not probe.whole_distribution:
                raise ValueError("a GradientNorm needs a probe with whole_distribution")
            return Scoring(
                prompt, (answer[:-1] if answer[-1] == renderer.end_id else answer) or answer, for_gradient=True
            )
        return Scoring(prompt, answer, probe.whole_distribution)
    raise TypeError("an episode must yield a Generate or a Score, or a list of them")


def _has_stopped(stops: Sequence[str], renderer: Renderer, generated: list[int]) -> bool:
    """A token has at least one byte, so a stop text that has just ended lies within so many."""
    tail = renderer.decode(generated[-2 - max(len(stop.encode()) for stop in stops) :])
    return before_stops(tail, stops) != tail


def _draft(prompt: Prompt, answer: str, renderer: Renderer) -> Tokens:
    """The answer's tokens, after those that the prompt has begun it with."""
    if isinstance(prompt, str) or prompt[-1]["role"] != "assistant" or prompt[-1].get(OPEN):
        return renderer.pair(prompt, answer)[1]
    whole, begun = (renderer.pair(prompt[:-1], text)[1] for text in (answer, prompt[-1]["content"]))
    return whole[len(begun) - 1 :]


def read_reply(request: Any, work: Completion | Scoring, reply: Reply, renderer: Renderer) -> Any:
    if isinstance(reply, RowError):
        return reply
    if isinstance(reply, float):
        return reply if math.isfinite(reply) else not_finite()
    if isinstance(reply, Likelihood | OptionLogprobs) and not all(map(math.isfinite, reply.logprobs)):
        return not_finite()
    if isinstance(reply, Likelihood):
        return reply
    if isinstance(reply, OptionLogprobs):
        odds = [math.exp(logprob - max(reply.logprobs)) for logprob in reply.logprobs]
        return Choice(odds.index(1.0), [each / sum(odds) for each in odds])
    assert isinstance(work, Completion)
    stopped = reply[-1] in work.stop_ids
    text = renderer.decode(reply[:-1] if stopped else reply)
    if (kept := before_stops(text, request.stop)) != text:
        return Generation(kept, len(reply), at_limit=False)
    if not stopped and work.max_tokens < request.max_new_tokens:
        return RowError(TOO_LONG, f"the answer reached the {renderer.max_length} tokens that the model reads")
    return Generation(text, len(reply), at_limit=not stopped)
