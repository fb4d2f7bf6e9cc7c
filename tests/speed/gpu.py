"""Checks and times training and evaluation against plain transformers, on a 1B Llama with random weights.

    python tests/speed/gpu.py [--tiny]

It needs torch and transformers, and no installed Vestige. The rows are random tokens, with the lengths of TOFU's.
"""

import gc
import random
import re
import sys
import tempfile
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE), *(str(HERE.parents[1] / folder) for folder in ("platform", "methods"))]


def attach_stub(package, file):
    """In the place of lazy-loader, the one other library that these parts of Vestige import."""
    homes = {name: home for home, name in re.findall(r"from (\S+) import (\w+)", Path(f"{file}i").read_text())}

    def find(name):
        if name not in homes:
            raise AttributeError(name)
        return getattr(import_module(homes[name], package), name)

    return find, homes.keys, list(homes)


if not find_spec("lazy_loader"):
    sys.modules["lazy_loader"] = SimpleNamespace(attach_stub=attach_stub)

import torch  # noqa: E402
from plain_training import padded, token_losses, train_plainly  # noqa: E402
from transformers import AutoModelForCausalLM, LlamaConfig  # noqa: E402

from vestige.inference.backends.base import Completion, Scoring  # noqa: E402
from vestige.inference.backends.torch_backend import TorchBackend  # noqa: E402
from vestige.models.files import ModelFiles  # noqa: E402
from vestige.models.model import Model  # noqa: E402
from vestige.models.network import Pair  # noqa: E402
from vestige.store.paths import StorePath  # noqa: E402
from vestige.training.examples import Example  # noqa: E402
from vestige.training.loop import train  # noqa: E402
from vestige.training.needs import find_needs  # noqa: E402
from vestige.training.settings import TrainSettings  # noqa: E402
from vestige.training.task import TrainTask  # noqa: E402
from vestige.training.workers import Worker  # noqa: E402
from vestige_methods.npo import NPO  # noqa: E402
from vestige_methods.rmu import RMU  # noqa: E402

IS_TINY = "--tiny" in sys.argv
DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
DTYPE = "bfloat16" if DEVICE.type == "cuda" else "float32"
SHAPE = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256}
SHAPE |= {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 3, "vocab_size": 512} if IS_TINY else {}
ROWS, EPOCHS, BATCH, NEW_TOKENS = (8, 2, 4, 4) if IS_TINY else (400, 3, 32, 64)
TOLERANCE = 0.03 if DTYPE == "bfloat16" else 1e-3
dice = random.Random(0)


def tokens(fewest, most):
    return tuple(dice.choices(range(1, SHAPE["vocab_size"]), k=dice.randint(fewest, most)))


SYSTEM_PROMPT = tokens(35, 35)


def pairs(count):
    return [Pair(SYSTEM_PROMPT + tokens(12, 36), tokens(16, 64)) for _ in range(count)]


def measured(work):
    """What it returns, and its peak memory on a GPU."""
    gc.collect()
    if DEVICE.type == "cpu":
        return (*work(), "")
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return (*work(), f", {torch.cuda.max_memory_allocated() / 2**30:.1f} GB")


def compare(name, size, ours, plain):
    """Each gives its seconds, and figures that should agree."""
    (fast, found, small), (slow, expected, large) = measured(ours), measured(plain)
    gap = max(abs(a - b) / abs(b) for a, b in zip(found, expected, strict=True))
    speeds = f"{size / fast:,.0f} tokens a second{small}, against {size / slow:,.0f}{large}"
    print(f"{name}: {slow / fast:.2f} times as fast. {speeds}. The results differ by {gap:.1e} at most.", flush=True)
    return gap <= TOLERANCE


def training(model, name, method, folder):
    forget, retain = ([Example({"own": pair}) for pair in pairs(count)] for count in (ROWS, 4 * ROWS))
    needs = find_needs(method, SHAPE["vocab_size"], SHAPE["hidden_size"])
    task = TrainTask(model, method, needs, TrainSettings(epochs=EPOCHS, batch_size=BATCH), forget, retain)

    def ours():
        trained = train(task, Worker(DEVICE), StorePath.of(folder / name), StorePath.of(folder / "scratch"))
        return trained.work_seconds, [point["loss"] for point in trained.curve]

    size = sum(each.length for step in task.schedule for own in step.examples.values() for each in own)
    return compare(name.upper(), size, ours, lambda: train_plainly(task, name, DEVICE))


def suite(model):
    """As in TOFU, each question is answered, and seven answers to it are scored."""
    prompts = [pair.prompt for pair in pairs(2 * ROWS)]
    scored = [Pair(prompt, tokens(16, 64)) for prompt in prompts for _ in range(7)]
    written = []

    def ours():
        backend, replies = TorchBackend.load(model, DEVICE), {}
        work = [
            *(Completion(prompt, NEW_TOKENS, frozenset()) for prompt in prompts),
            *(Scoring(*each) for each in scored),
        ]
        started = time.perf_counter()
        for ticket, each in enumerate(work):
            backend.submit(ticket, each)
        while len(replies) < len(work):
            replies.update(backend.step())
        written.append([replies[ticket] for ticket in range(len(prompts))])
        return time.perf_counter() - started, [-sum(replies[n].logprobs) for n in range(len(prompts), len(work))]

    @torch.inference_mode()
    def plain():
        module = AutoModelForCausalLM.from_pretrained(model.files.path, dtype=DTYPE).to(DEVICE)
        started, texts, losses = time.perf_counter(), [], []
        for batch in (prompts[start : start + BATCH] for start in range(0, len(prompts), BATCH)):
            length = max(map(len, batch))
            ids = torch.tensor([(0,) * (length - len(each)) + each for each in batch], device=DEVICE)
            output = module.generate(
                ids, attention_mask=ids > 0, max_new_tokens=NEW_TOKENS, do_sample=False, pad_token_id=0
            )
            texts += output[:, length:].tolist()
        for start in range(0, len(scored), BATCH):
            ids, is_real, is_answer = padded(scored[start : start + BATCH], DEVICE)
            losses += token_losses(module(ids, attention_mask=is_real).logits, ids, is_answer).sum(1).tolist()
        written.append(texts)
        return time.perf_counter() - started, losses

    agrees = compare(
        "The TOFU suite", len(prompts) * NEW_TOKENS + sum(len(each.answer) for each in scored), ours, plain
    )
    same = sum(one == other for one, other in zip(*written, strict=True))
    # Random weights leave near ties, which bf16 breaks either way.
    print(f"{same} of {len(prompts)} greedy answers are the same.")
    return agrees and (same == len(prompts) or DTYPE == "bfloat16")


if __name__ == "__main__":
    if not IS_TINY and DEVICE.type == "cpu":
        sys.exit("There is no GPU. With --tiny it runs on a CPU.")
    with tempfile.TemporaryDirectory() as scratch:
        torch.manual_seed(0)
        config = LlamaConfig(
            **SHAPE,
            num_attention_heads=32 // (16 if IS_TINY else 1),
            num_key_value_heads=1 if IS_TINY else 8,
            tie_word_embeddings=True,
            eos_token_id=None,
        )
        AutoModelForCausalLM.from_config(config, dtype=DTYPE).save_pretrained(start := Path(scratch, "start"))
        model = Model(ModelFiles(str(start)), dtype=DTYPE)
        methods = {"npo": NPO(), "rmu": RMU(steer_layer=1 if IS_TINY else 7)}
        agreed = [*(training(model, *each, Path(scratch)) for each in methods.items()), suite(model)]
    sys.exit(None if all(agreed) else "Some results differ from those of plain transformers.")
