"""Tiny models with a small tokenizer of their own, and short ways to train and question them without Ray."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from vestige import InputError, Method
from vestige.core import plugins
from vestige.inference.backends.driver import Driver
from vestige.inference.backends.torch_backend import TorchBackend
from vestige.job.load import load_job
from vestige.job.plan import Plan
from vestige.models.files import locate
from vestige.models.model import Model
from vestige.models.renderer import Renderer
from vestige.store.paths import StorePath
from vestige.training.loop import train
from vestige.training.preflight import prepare
from vestige.training.workers import Worker
from vestige_benchmarks.datasets.cohort import Cohort

CPU = torch.device("cpu")
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
COHORT = {"name": "cohort", "patients": 8, "forget": {"fraction": 0.25}}
LOSSES = [
    name
    for name in plugins.names("method")
    if name != "auto" and plugins.find("method", name, Method).plan_phases is Method.plan_phases
]
"""The methods that are one loss."""
SPECIAL = ["<pad>", "<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|eot_id|>", "<|header|>"]


@cache
def obtainable(*names):
    """The first of these models that the hub gives. Where it gives none, the test is skipped and says so."""
    for name in names:
        with suppress(InputError):
            locate(name)
            return name
    pytest.skip(f"the hub does not give {' or '.join(names)}")


def nli():
    return obtainable("cross-encoder/nli-MiniLM2-L6-H768", "cross-encoder/nli-deberta-v3-xsmall")


@cache
def _trained_tokenizer():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    rows = Cohort(patients=60).load(0).rows()
    texts = [f"user\n{r.question} {r.paraphrased_question} assistant\n{r.answer} {r.context}" for r in rows]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=1024, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer.to_str()


def make_tokenizer(template=CHATML, adds_bos=False):
    from tokenizers import Tokenizer, processors
    from transformers import PreTrainedTokenizerFast

    core = Tokenizer.from_str(_trained_tokenizer())
    if adds_bos:
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template)


def make_model(folder, family="llama", template=CHATML, seed=0, dtype=torch.float32, width=64, **config):
    from transformers import AutoConfig, AutoModelForCausalLM

    shape = {"hidden_size": width, "num_hidden_layers": 3, "num_attention_heads": 2, "max_position_embeddings": 512}
    if family not in ("gpt2", "bloom"):
        shape |= {"intermediate_size": 2 * width, "num_key_value_heads": 1, "head_dim": width // 2}
    if family == "gpt_neox":
        del shape["num_key_value_heads"], shape["head_dim"]
    if family in ("gemma2", "gemma3_text", "mistral"):
        shape |= {"sliding_window": 6}
    if family == "gemma3_text":
        shape |= {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
    if family == "gemma2":
        shape |= {"attn_logit_softcapping": 0.05, "final_logit_softcapping": 2.0}
    tokens = {"vocab_size": 1024, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    torch.manual_seed(seed)
    settings = AutoConfig.for_model(family, **(shape | tokens | {"initializer_range": 0.08} | config))
    AutoModelForCausalLM.from_config(settings).to(dtype).save_pretrained(folder)
    make_tokenizer(template).save_pretrained(folder)
    return str(folder)


def model_at(path, **settings):
    return Model(locate(str(path)), **settings)


def task_for(path, step="unlearn", data=COHORT, dtype="float32", shortcuts=True, strategy="auto", seed=0, **section):
    """The task of a job's only training step."""
    (training,) = Plan(
        load_job({"model": str(path), "seed": seed, "data": data, "benchmarks": [], step: section})
    ).trainings
    return replace(prepare(training, model_at(path, dtype=dtype), strategy).task, shortcuts=shortcuts)


def data_at(section, seed=0):
    return load_job({"model": "none/such", "data": section, "benchmarks": []}).data.source.load(seed)


def train_here(task, folder, **options):
    with tempfile.TemporaryDirectory() as scratch:
        return train(task, Worker(CPU), StorePath.of(folder), StorePath.of(scratch), **options)


def weights_in(folder):
    (path,) = Path(folder).glob("*.safetensors")
    return load_file(path)


def assert_same_update(start, first, second, tolerance=0.02):
    """The two differ by a small part of how far they moved. Adam turns rounding in a zero gradient into a step."""
    before, one, other = weights_in(start), weights_in(first), weights_in(second)
    assert one.keys() == other.keys()
    moved = torch.stack([(one[name] - before.get(name, one[name] * ("lora_A" in name))).norm() for name in one]).norm()
    apart = torch.stack([(one[name] - other[name]).norm() for name in one]).norm()
    assert moved > 0
    assert apart <= tolerance * moved


def driver_for(path, batch_size=8, pack=True, **settings):
    model = model_at(path, **settings)
    return Driver(TorchBackend.load(model, CPU, batch_size, pack), Renderer.of(model))


def outcomes(driver, probes):
    found = {probe.key: outcome for probe, outcome in driver.run(probes)}
    return [found[probe.key] for probe in probes]
