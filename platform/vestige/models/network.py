"""A loaded model, and the forward passes that training and scoring share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vestige.core.environment import keep_freed_memory
from vestige.core.errors import InputError, first_line
from vestige.core.watchdog import beat
from vestige.models import attention
from vestige.models.accounting import require_applied
from vestige.models.families import auto_class, short_row_limit
from vestige.models.files import ModelFiles
from vestige.models.model import Model
from vestige.models.packing import PrefixTree
from vestige.models.renderer import Tokens


class Pair(NamedTuple):
    prompt: Tokens
    answer: Tokens

    @property
    def tokens(self) -> Tokens:
        return self.prompt + self.answer

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.answer)


def load_weights(files: ModelFiles, dtype: torch.dtype | str) -> Any:
    """The transformers model, inside a peft model if the files are an adapter."""
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    folder = files.weights_folder
    try:
        module, report = auto_class(files).from_pretrained(
            folder, dtype=dtype, output_loading_info=True, **files.loading, **_dequantising(files)
        )
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise InputError(f"Cannot load {folder} as a causal language model: {first_line(error)}") from error
    require_applied(files.base or files, module, report["missing_keys"], report["unexpected_keys"])
    if files.base:
        from peft import PeftModel

        return PeftModel.from_pretrained(module, str(files.folder), torch_device="cpu")
    return module


def empty_model(model: Model) -> Any:
    from transformers import AutoConfig

    folder = model.files.weights_folder
    try:
        with torch.device("meta"):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=model.files.trust.code)
            return auto_class(model.files).from_config(config, trust_remote_code=model.files.trust.code)
    except (ValueError, OSError) as error:
        raise InputError(
            f"{folder} is not a causal language model that transformers knows: {first_line(error)}"
        ) from error


def serving_shape(model: Model) -> tuple[Any, int, int]:
    """Its configuration, the bytes of its weights in an engine, and those of one number."""
    shape, itemsize = empty_model(model), getattr(torch, model.dtype).itemsize
    stored = sum(path.stat().st_size for path in (model.files.base or model.files).weights)
    whole = itemsize * sum(weight.numel() for weight in shape.parameters())
    return shape.config, stored if model.files.quantization and stored else whole, itemsize


def _dequantising(files: ModelFiles) -> dict[str, Any]:
    """FP8 layers ignore their scales once their weights are cast, and transformers keeps such layers on a GPU."""
    from transformers import AutoConfig

    if files.quantization != "fp8":
        return {}
    config = AutoConfig.from_pretrained(files.weights_folder, trust_remote_code=files.trust.code)
    config.quantization_config["dequantize"] = True
    return {"config": config}


def merged(module: Any) -> Any:
    """With its adapter, if it has one, added into the weights."""
    if not hasattr(module, "peft_config"):
        return module
    plain = module.get_base_model()
    parts = plain.get_input_embeddings(), plain.get_output_embeddings()
    embeddings, head = (part.get_base_layer() if hasattr(part, "get_base_layer") else part for part in parts)
    # Where they are one tensor, merging an adapter on either would change both.
    if (embeddings, head) != parts and head.weight is embeddings.weight:
        head.weight = nn.Parameter(head.weight.detach().clone())
    plain = module.merge_and_unload()
    if plain.get_output_embeddings().weight is not plain.get_input_embeddings().weight:
        plain.config.tie_word_embeddings = False
    return plain


def decoder_layers(module: Any) -> nn.ModuleList:
    count = module.config.get_text_config().num_hidden_layers
    lists = (part for part in module.get_decoder().modules() if isinstance(part, nn.ModuleList))
    return next(part for part in lists if len(part) == count)


class Network:
    """With `pack` false, or for a family that cannot be packed, passes are plain padded batches."""

    def __init__(self, module: Any, device: torch.device, pack: bool = True) -> None:
        from transformers import AttentionInterface

        # Evaluation mode turns dropout off, which would make an update depend on how a batch is divided.
        self.module = (module.get_base_model() if hasattr(module, "get_base_model") else module).eval()
        self.device = device
        if device.type == "cpu":
            keep_freed_memory()
        self.layers = decoder_layers(self.module)
        self.packs = pack and attention.can_pack(self.module.config)
        if self.packs:
            AttentionInterface.register(attention.NAME, attention.attend)
            self.module.set_attn_implementation(attention.NAME)
        elif getattr(self.module.config, "attn_logit_softcapping", None):
            self.module.set_attn_implementation("eager")
        self.longest_short_row = short_row_limit(self.module.config.get_text_config().to_dict())
        for name, part in self.module.named_modules():
            if self.longest_short_row and name.endswith("rotary_emb"):
                part.forward = partial(_rotate_each_row, part.forward, self.longest_short_row)
        self.frozen_depth = 0
        self.frozen_states: Mapping[Pair, Tensor] = {}
        """What the first `frozen_depth` layers make of each pair, where that is known."""

    def logits(self, pairs: Sequence[Pair]) -> tuple[Tensor, Tensor]:
        """Logits at the positions that predict an answer token, and the row of them for each such token."""
        inputs, kept, rows = self._predicting(pairs)
        if not self.packs:
            return self.module(**inputs).logits.flatten(0, 1)[kept], rows
        with self._only_layers(len(self.layers), pairs, inputs):
            return self.module(**inputs, logits_to_keep=kept).logits[0], rows

    def sliced_logits(self, pairs: Sequence[Pair], size: int) -> tuple[Iterable[Tensor], Tensor]:
        """As `logits`, for inference. Where the model packs, only so many rows of them exist at a time."""
        if not self.packs:
            logits, rows = self.logits(pairs)
            return logits.split(size), rows
        states, rows = self.last_states(pairs)
        return map(self.head, states.split(size)), rows

    def last_states(self, pairs: Sequence[Pair]) -> tuple[Tensor, Tensor]:
        """As `logits`, but what `head` makes them from. It is for a model that packs."""
        inputs, kept, rows = self._predicting(pairs)
        with self._only_layers(len(self.layers), pairs, inputs):
            if self.device.type == "cpu" and torch.is_inference_mode_enabled():
                inputs["layout"] = inputs["layout"].in_blocks()
            states: Tensor = self.module.base_model(**inputs).last_hidden_state[0]
        return states.index_select(0, kept), rows

    def head(self, states: Tensor) -> Tensor:
        logits: Tensor = self.module.get_output_embeddings()(states)
        cap = getattr(self.module.config, "final_logit_softcapping", None)
        return (logits / cap).tanh() * cap if cap else logits

    def _predicting(self, pairs: Sequence[Pair]) -> tuple[dict[str, Any], Tensor, Tensor]:
        inputs, nodes = self._inputs([pair.tokens[:-1] for pair in pairs])
        wanted = torch.cat([nodes[i, len(pair.prompt) - 1 : pair.length - 1] for i, pair in enumerate(pairs)])
        kept, rows = wanted.unique(return_inverse=True)
        return inputs, kept, rows

    def hidden(self, pairs: Sequence[Pair], layer: int, with_prompt: bool = False) -> Tensor:
        """A decoder layer's output at each answer token. The layers above it do not run."""
        inputs, nodes = self._inputs([pair.tokens for pair in pairs])
        outputs: list[Any] = []
        hook = self.layers[layer].register_forward_hook(lambda _, __, output: outputs.append(output))
        with hook, self._only_layers(layer + 1, pairs, inputs):
            self.module.base_model(**inputs)
        states: Tensor = outputs[0][0] if isinstance(outputs[0], tuple) else outputs[0]
        wanted = [nodes[i, 0 if with_prompt else len(pair.prompt) : pair.length] for i, pair in enumerate(pairs)]
        return states.flatten(0, 1).index_select(0, torch.cat(wanted))

    def _inputs(self, sequences: Sequence[Tokens]) -> tuple[dict[str, Any], Tensor]:
        """The model's arguments, and where each sequence's tokens lie in its flattened output."""
        beat()
        if self.packs:
            tree = PrefixTree(sequences, self.device)
            inputs = {"input_ids": tree.tokens[None], "position_ids": tree.positions[None], "layout": tree}
            return inputs | {"use_cache": False}, tree.nodes
        length = max(map(len, sequences))
        ids = torch.tensor([sequence + (0,) * (length - len(sequence)) for sequence in sequences], device=self.device)
        # From the lengths, never from the ids: a pad token is often the end token too.
        lengths = torch.tensor([len(sequence) for sequence in sequences], device=self.device)
        mask = torch.arange(length, device=self.device) < lengths[:, None]
        nodes = torch.arange(ids.numel(), device=self.device).view_as(ids)
        inputs = {"input_ids": ids, "attention_mask": mask.long(), "use_cache": False}
        if self.longest_short_row:
            # Padding must not make a row a long one.
            inputs["position_ids"] = torch.arange(length, device=self.device) * mask
        return inputs, nodes

    @contextmanager
    def _only_layers(self, stop: int, pairs: Sequence[Pair], inputs: dict[str, Any]) -> Iterator[None]:
        """Leaves out the layers from `stop` up, and the frozen ones at the bottom whose output is known."""
        originals = list(self.layers)
        if self.packs:
            for index in range(stop, len(originals)):
                self.layers[index] = _StandIn(originals[index])
            if 0 < self.frozen_depth < stop and all(pair in self.frozen_states for pair in pairs):
                known = self._known_states(pairs, inputs["layout"])
                for index in range(self.frozen_depth):
                    self.layers[index] = _StandIn(originals[index], known)
        try:
            yield
        finally:
            for index, original in enumerate(originals):
                self.layers[index] = original

    def _known_states(self, pairs: Sequence[Pair], tree: PrefixTree) -> Tensor:
        first = self.frozen_states[pairs[0]]
        states = first.new_empty((len(tree.tokens), first.shape[1]), device=self.device)
        for pair, nodes, length in zip(pairs, tree.nodes, tree.lengths, strict=True):
            states[nodes[:length]] = self.frozen_states[pair][:length].to(self.device)
        return states[None]


def _rotate_each_row(
    rotation: Callable[..., tuple[Tensor, Tensor]], limit: int, states: Tensor, position_ids: Tensor, **more: Any
) -> tuple[Tensor, ...]:
    """transformers would rotate all rows as the longest. Two passes are no way out: sharded workers need as many."""
    is_long = (position_ids >= limit).any(-1)[:, None, None]
    long, short = (rotation(states, each, **more) for each in (position_ids, position_ids.clamp(max=limit - 1)))
    return tuple(one.where(is_long, other) for one, other in zip(long, short, strict=True))


class _StandIn(nn.Module):
    """Takes a layer's place, so that the others keep their numbers. It gives `output`, or else its input."""

    def __init__(self, layer: nn.Module, output: Tensor | None = None) -> None:
        super().__init__()
        self.attention_type = getattr(layer, "attention_type", None)
        self.output = output

    def forward(self, states: Tensor, *_: Any, **__: Any) -> Tensor:
        return states if self.output is None else self.output
