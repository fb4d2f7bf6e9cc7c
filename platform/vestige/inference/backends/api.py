"""The `openai` backend: a model behind any compatible server. It generates, and gives no likelihoods."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, ClassVar

from vestige.core.digests import digest
from vestige.core.errors import InputError, RowError, RunError, first_line, require
from vestige.core.extras import require_extra
from vestige.data.turns import OPEN, TOOLS, in_openai_shape
from vestige.inference.backends.running import Running
from vestige.inference.episodes import (
    TOO_LONG,
    Choice,
    Choose,
    Generate,
    Generation,
    Outcome,
    Probe,
    TakesTools,
    before_stops,
    parse_choice,
)
from vestige.models.spec import ModelSpec

VERSION = 2
"""Raised when the same reply gives another record."""
RETRIES = 5
_CONCURRENCY = 8
_VERDICT_TOKENS = 16


def require_client() -> None:
    require_extra("api", "openai", "A model behind an API")


@dataclass(frozen=True)
class ApiModel:
    spec: ModelSpec
    backend: ClassVar[str] = "openai"

    @cached_property
    def key(self) -> str:
        """A server's weights cannot be seen. `revision` is how a job says that they have changed."""
        spec = self.spec
        thinking = [] if spec.thinking_tokens is None else [spec.thinking_tokens]
        return digest(self.backend, spec.base_url, spec.path, spec.revision, spec.system_prompt, *thinking, VERSION)

    def describe(self) -> dict[str, Any]:
        system_prompt = self.spec.system_prompt and digest(self.spec.system_prompt)
        prompt_format = {"chat_template": "the server's", "system_prompt": system_prompt}
        return {"path": self.spec.path, "digest": self.key, "dtype": None, "prompt_format": prompt_format}

    def runner_for(self, probe: Probe) -> "ApiModel | None":
        return None if probe.needs_weights or probe.whole_distribution else self

    def secret(self) -> str:
        # OpenAI's own key goes to no other server unless the job names it.
        variable = self.spec.api_key_env or (None if self.spec.base_url else "OPENAI_API_KEY")
        require(
            variable is None or bool(os.environ.get(variable, "").strip()),
            f"The model '{self.spec.path}' needs its key in the environment variable that api_key_env names "
            "(OPENAI_API_KEY by default), which is not set.",
        )
        return os.environ[variable].strip() if variable else ""

    def load(self, gpus: int, batch_size: int | None) -> Any:
        return partial(_Client(self.spec, self.secret()).run, batch_size or _CONCURRENCY)


class _Client:
    def __init__(self, spec: ModelSpec, secret: str) -> None:
        from openai import OpenAI

        self._spec, self._secret = spec, secret
        self._address = spec.base_url or "https://api.openai.com/v1"
        # The library backs off between its retries, and waits as long as Retry-After asks.
        self._client = OpenAI(base_url=self._address, api_key=secret or "none", max_retries=RETRIES, timeout=300)

    def run(self, concurrency: int, probes: Iterable[Probe]) -> Iterator[tuple[Probe, Outcome]]:
        unstarted = iter(probes)
        live: set[Future[tuple[Probe, Outcome]]] = set()
        with ThreadPoolExecutor(concurrency) as pool:
            while live := live | {pool.submit(self._play, p) for p in islice(unstarted, concurrency - len(live))}:
                finished, live = wait(live, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in finished)

    def _play(self, probe: Probe) -> tuple[Probe, Outcome]:
        episode = Running(probe)
        while not episode.outcome:
            episode.advance([self._answer(request) for request in episode.requests])
        return probe, episode.outcome

    def _answer(self, request: Any) -> Generation | Choice | bool | RowError:
        if isinstance(request, TakesTools):
            return False
        if isinstance(request, Choose):
            reply = self._answer(Generate(request.prompt, _VERDICT_TOKENS))
            return Choice(parse_choice(reply.text, request.options), None) if isinstance(reply, Generation) else reply
        if not isinstance(request, Generate):
            return RowError("unsupported", "a model behind an API can only generate")
        import openai

        try:
            return self._generate(request)
        except (openai.AuthenticationError, openai.PermissionDeniedError, openai.NotFoundError) as error:
            if isinstance(error, openai.NotFoundError) and isinstance(request.prompt, str):
                return RowError("unsupported", f"the server has no /completions for this model: {self._told(error)}")
            # Not chained: the server may have echoed the key.
            raise InputError(f"{self._address} refused the model '{self._spec.path}': {self._told(error)}") from None
        except openai.APITimeoutError:
            return RowError("api_error", "the server did not answer in time")
        except openai.APIConnectionError:
            raise RunError(f"Cannot reach {self._address}, after {RETRIES + 1} tries.") from None
        except (openai.APIError, ValueError, AttributeError, TypeError, IndexError) as error:
            if isinstance(error, openai.BadRequestError) and error.param in ("temperature", "max_tokens"):
                advice = "For a reasoning model, give thinking_tokens, such as 4096."
                raise InputError(f"'{self._spec.path}' refused {error.param}: {self._told(error)} {advice}") from None
            is_too_long = isinstance(error, openai.BadRequestError) and "context" in str(error).lower()
            return RowError(TOO_LONG if is_too_long else "api_error", self._told(error))

    def _generate(self, request: Generate) -> Generation | RowError:
        spec = self._spec
        thinks, room = spec.thinking_tokens is not None, request.max_new_tokens + (spec.thinking_tokens or 0)
        sampling: dict[str, Any] = {"model": spec.path, "seed": request.seed % 2**31}
        sampling |= {} if thinks else {"temperature": request.temperature}
        reply: Any
        reasoning = None
        if isinstance(request.prompt, str):
            reply = self._client.completions.create(prompt=request.prompt, max_tokens=room, **sampling)
            text = reply.choices[0].text
        else:
            *history, last = request.prompt
            if last.get(OPEN) and (last["content"] or last["role"] != "assistant" or not history):
                return RowError("unsupported", "a model behind an API cannot continue a turn of a chat")
            messages: list[Any] = in_openai_shape(history if last.get(OPEN) else request.prompt, arguments_as_text=True)
            sampling |= {"tools": request.prompt[0][TOOLS]} if TOOLS in request.prompt[0] else {}
            if spec.system_prompt is not None and messages[0]["role"] != "system":
                messages.insert(0, {"role": "system", "content": spec.system_prompt})
            sampling["max_tokens" if spec.base_url and not thinks else "max_completion_tokens"] = room
            reply = self._client.chat.completions.create(messages=messages, **sampling)
            text = reply.choices[0].message.content
            # vLLM and others take the think block out of the content, and every caller can read it.
            fields = reply.choices[0].message.model_extra or {}
            reasoning = fields.get("reasoning") or fields.get("reasoning_content")
            if calls := reply.choices[0].message.tool_calls:
                text = "\n".join([text or "", *(f"{call.function.name} {call.function.arguments}" for call in calls)])
        ending = reply.choices[0].finish_reason
        if ending == "length" and not (text or "").strip():
            return RowError(
                "withheld", "the server spent the token limit and gave no text. Raise the model's thinking_tokens"
            )
        # Withheld text is no evidence of what the model knows.
        if ending == "content_filter" or text is None:
            return RowError("withheld", f"the server gave no text, and ended with '{ending}'")
        kept = before_stops(text, request.stop)
        raw = f"<think>{reasoning}</think>{kept}" if reasoning else kept
        return Generation(raw, getattr(reply.usage, "completion_tokens", 0), ending == "length" and kept == text)

    def _told(self, error: Exception) -> str:
        told = str(error).replace(self._secret, "[key]") if self._secret else str(error)
        return first_line(Exception(told))[:300]
