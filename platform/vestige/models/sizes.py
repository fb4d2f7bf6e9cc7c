"""The memory that a model needs to generate, from its configuration alone."""

from typing import Any, NamedTuple

_STEP_TOKENS = (16384, 8192, 4096, 2048, 1024)
_SCORED_AT_ONCE = 1024
_LEAST_CACHED_TOKENS, _ENGINE_BYTES, _LARGEST_SHARE = 16384, 3 * 2**30, 0.95


def cache_bytes_a_token(config: Any, itemsize: int) -> int:
    """Its keys and values, in all layers."""
    shape = config.get_text_config()
    heads = getattr(shape, "num_attention_heads", None) or 1
    width = getattr(shape, "head_dim", None) or shape.hidden_size // heads
    return int(2 * shape.num_hidden_layers * (getattr(shape, "num_key_value_heads", None) or heads) * width * itemsize)


class Serving(NamedTuple):
    """How vLLM is set up on each of its GPUs."""

    share: float
    """Of the whole memory, for the weights and the cache."""
    tokens: int
    """In one step."""


def least_serving_bytes(config: Any, weight_bytes: int, itemsize: int, gpus: int) -> int:
    """On each GPU, with the smallest step and a cache that is just of use."""
    return _budgeted(config, weight_bytes, itemsize, gpus) + _logit_bytes(config, _SCORED_AT_ONCE)


def plan_serving(config: Any, weight_bytes: int, itemsize: int, gpus: int, free: int, total: int) -> Serving | None:
    """The less memory is spare, the smaller a step, so that most is left for the cache. None if nothing fits."""
    spare = free - _budgeted(config, weight_bytes, itemsize, gpus)
    tokens = next((each for each in _STEP_TOKENS if 2 * _logit_bytes(config, each) <= spare), _STEP_TOKENS[-1])
    # vLLM computes a prompt's log-probabilities in slices, and leaves them out of its own sums.
    outside = _logit_bytes(config, _SCORED_AT_ONCE)
    return Serving(min((free - outside) / total, _LARGEST_SHARE), tokens) if outside <= spare else None


def _budgeted(config: Any, weight_bytes: int, itemsize: int, gpus: int) -> int:
    return (weight_bytes + _LEAST_CACHED_TOKENS * cache_bytes_a_token(config, itemsize)) // gpus + _ENGINE_BYTES


def _logit_bytes(config: Any, tokens: int) -> int:
    """With their softmax."""
    return int(tokens * config.get_text_config().vocab_size * 10)


def width_of(config: dict[str, Any]) -> int:
    shape = config.get("text_config") or config
    return next((shape[key] for key in ("hidden_size", "n_embd", "d_model", "n_embed") if shape.get(key)), 1024)


def weights_of(config: dict[str, Any]) -> int:
    """Roughly, and with one expert a layer."""
    shape, width = config.get("text_config") or config, width_of(config)
    layers = shape.get("num_hidden_layers") or shape.get("n_layer") or 1
    inner = shape.get("intermediate_size") or 4 * width
    return int(width * (layers * 3 * (width + inner) + 2 * shape.get("vocab_size", 0)))


def suited_rate(config: dict[str, Any]) -> float:
    """Adam's best rate falls as a model widens. This gives 2e-3 at a width of 64, and 3e-5 at 4,096."""
    return 0.128 / width_of(config)
