import copy

import pytest
import torch
from transformers.pytorch_utils import Conv1D

from vestige.models import cpu_linear


@pytest.mark.parametrize("kind", [torch.nn.Linear, Conv1D])
@pytest.mark.parametrize("is_narrower", [False, True])
@pytest.mark.parametrize("rows", [1, 7, 200, 300])
def test_onednn_gives_the_plain_layers_outputs_and_gradients(monkeypatch, kind, is_narrower, rows):
    monkeypatch.setattr(cpu_linear, "_is_intel", lambda: False)
    monkeypatch.setattr(cpu_linear, "_mkl_is_narrower", lambda: is_narrower)
    torch.manual_seed(0)
    plain, inputs = kind(300, 400), torch.randn(1, rows, 300 if kind is torch.nn.Linear else 400, requires_grad=True)
    torch.nn.init.normal_(plain.bias)
    cpu_linear.use_onednn(fast := copy.deepcopy(plain))
    assert type(fast) is not type(plain)

    def results(layer):
        output = layer(inputs)
        return output, *torch.autograd.grad(output.sin().sum(), [inputs, layer.weight, layer.bias])

    torch.testing.assert_close(results(fast), results(plain), atol=1e-4, rtol=1e-4)
