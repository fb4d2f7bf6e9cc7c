import copy
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

import tiny
from vestige.models.lean_layers import make_lean

TOKENS = torch.arange(3, 43).view(2, 20)


def plain_and_lean(family, **shape):
    plain = AutoModelForCausalLM.from_pretrained(tiny.make_model(Path("model"), family, **shape))
    torch.manual_seed(0)
    for weight in (each for each in plain.parameters() if each.ndim == 1):
        torch.nn.init.normal_(weight, 1, 0.3)
    make_lean(lean := copy.deepcopy(plain))
    return plain, lean


def results_and_bytes_kept(model):
    kept = {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        output = model(TOKENS, labels=TOKENS)
    with torch.inference_mode():
        inferred = model(TOKENS).logits
    return (output.logits, inferred, *torch.autograd.grad(output.loss, list(model.parameters()))), sum(kept.values())


@pytest.mark.parametrize("family", ["llama", "mistral", "olmo2", "qwen2", "qwen3"])
def test_they_give_the_plain_outputs_and_gradients_and_keep_less(family):
    (expected, more), (found, less) = map(results_and_bytes_kept, plain_and_lean(family))
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=1e-4)
    assert less < more


def test_bf16_is_rounded_as_in_the_plain_layers():
    plain, lean = (model.bfloat16() for model in plain_and_lean("llama"))
    assert torch.equal(lean(TOKENS).logits, plain(TOKENS).logits)


def test_another_activation_is_left_alone():
    plain, lean = plain_and_lean("llama", hidden_act="gelu")
    assert torch.equal(lean(TOKENS).logits, plain(TOKENS).logits)
