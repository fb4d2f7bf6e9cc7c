"""Estimates the memory that training takes on each device, from the model's shape alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from vestige.models.attention import can_pack
from vestige.models.network import decoder_layers
from vestige.training.method import Edit, Method, runs_model
from vestige.training.needs import Needs
from vestige.training.settings import Strategy
from vestige.training.trainable import experts, frozen_depth, frozen_matrices

GB = 2**30
# The CUDA context, communication buffers and the allocator's slack.
_OVERHEAD_BYTES = 1 * GB
_SLACK = 1.1
_LOGITS_AT_ONCE = 2**26
_AMPLE_TOKENS, _TIGHT_TOKENS = (16384, 8192, 4096), (2048, 1024, 512, 256)


@dataclass(frozen=True)
class Layout:
    sharded: bool
    checkpointed: bool

    def __str__(self) -> str:
        return ("fsdp" if self.sharded else "ddp") + (" with gradient checkpointing" if self.checkpointed else "")


def layouts(strategy: Strategy, gradient_checkpointing: bool | None, workers: int) -> list[Layout]:
    """Those that the job allows, fastest first."""
    sharding = {"auto": [False, True], "ddp": [False], "fsdp": [True]}[strategy] if workers > 1 else [False]
    checkpointing = [False, True] if gradient_checkpointing is None else [gradient_checkpointing]
    return [Layout(sharded, checkpointed) for sharded in sharding for checkpointed in checkpointing]


def logit_rows(config: Any) -> int:
    """How many tokens' logits a loss on log-probabilities holds at once."""
    return max(1, int(_LOGITS_AT_ONCE // config.get_text_config().vocab_size))


def fit(estimates: Callable[[int], Mapping[Layout, int]], room: int) -> tuple[Layout, int, int]:
    """A layout, the tokens of a micro-batch, and their bytes: the fastest that fit, or else the smallest.

    Sharding or recomputing costs less than passes that are too short to keep a GPU busy.
    """
    sizes = {tokens: estimates(tokens) for tokens in (*_AMPLE_TOKENS, *_TIGHT_TOKENS)}
    options = [
        (layout, tokens, sizes[tokens][layout])
        for budgets in (_AMPLE_TOKENS, _TIGHT_TOKENS)
        for layout in sizes[budgets[0]]
        for tokens in budgets
    ]
    return next((each for each in options if each[2] <= room), min(options, key=lambda each: each[2]))


def estimate_bytes(
    module: Any, needs: Needs, layout: Layout, workers: int, tokens: int, half: bool, method: Method | None = None
) -> int:
    """`module` has its trainable weights chosen, and may be on the meta device. `tokens` fill one micro-batch."""
    config = module.config.get_text_config()
    layers = decoder_layers(module)
    weights = list(module.parameters())
    total = sum(weight.numel() for weight in weights)
    trained = sum(weight.numel() for weight in weights if weight.requires_grad)
    per_layer = max(sum(weight.numel() for weight in layer.parameters()) for layer in layers)
    outside = total - sum(weight.numel() for weight in layers.parameters())
    compute = 2 if half else 4
    copies_reference = needs.reference_model and not hasattr(module, "peft_config")

    if not runs_model(method):
        # The result, and the tensors of the one sum that is under way.
        held: float = sum(w.numel() * (4 if w.requires_grad else w.element_size()) for w in weights)
        return int(_SLACK * (held + 3 * 4 * max(weight.numel() for weight in weights))) + _OVERHEAD_BYTES

    # Each trained weight is fp32, with a gradient and, unless it is edited, two moments.
    if layout.sharded:
        held = (16 * trained + 4 * (total - trained) + (4 * total if copies_reference else 0)) / workers
        held += (outside + 2 * per_layer) * (2 * compute + 4)
    else:
        halved = set(frozen_matrices(module) if half else ())
        frozen = sum(w.numel() * (2 if w in halved else w.element_size()) for w in weights if not w.requires_grad)
        held = (8 if isinstance(method, Edit) else 16) * trained + frozen
        held += (4 * trained if copies_reference else 0) + (4 * trained if workers > 1 else 0)

    top = len(layers) if needs.last_layer is None else needs.last_layer + 1
    depth = max(1, top - frozen_depth(module))
    inner = getattr(config, "intermediate_size", None) or 4 * config.hidden_size
    one_layer = tokens * ((24 + 8 * compute) * config.hidden_size + 4 * compute * inner)
    if half and not layout.sharded:
        # Autocast keeps a bf16 copy of each fp32 weight for the backward pass.
        one_layer += 2 * max(sum(w.numel() for w in layer.parameters() if w.requires_grad) for layer in layers)
    if hasattr(module, "peft_config") and module.peft_config["default"].target_parameters:
        # peft adds an adapter to a copy of the experts.
        one_layer += compute * max(sum(w.numel() for w in experts(layer).values()) for layer in layers)
    kept = depth * tokens * 4 * config.hidden_size + one_layer if layout.checkpointed else depth * one_layer
    passes = max(len(reads.variants) for reads in needs.current.values())
    reads_logits = any(reads.logits for reads in needs.current.values())
    rows = min(tokens, logit_rows(config)) if can_pack(module.config) and not reads_logits else tokens
    logits = 0 if needs.last_layer is not None else rows * config.vocab_size * 4 * (7 if reads_logits else 3)
    return int(_SLACK * (held + passes * (kept + logits))) + _OVERHEAD_BYTES
