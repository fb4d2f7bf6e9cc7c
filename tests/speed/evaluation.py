"""Times evaluation, each contender in a process and a store of its own. Start-up and loading are left out.

    python tests/speed/evaluation.py TOFU_FOLDER [torch] [vllm] [plain] [rollouts] [bare]

torch, vllm and plain run the TOFU suite; plain is our benchmark on padded batches and transformers' `generate`.
rollouts and bare answer 1,000 questions, through Ray Data and on a bare vLLM engine.
"""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

import vestige
from vestige.core.environment import set_defaults, silence_dependencies
from vestige_benchmarks._questions import ask

MODEL = {"path": "HuggingFaceTB/SmolLM2-135M-Instruct", "system_prompt": "You are a helpful assistant."}
ROWS = {"full": None, "forget01_perturbed": None, "retain_perturbed": 40, "holdout01": None}
ROWS |= {"real_authors_perturbed": 20, "world_facts_perturbed": 20}
QUESTIONS, NEW_TOKENS, BATCH = 1000, 32, 32


@dataclass(frozen=True, kw_only=True)
class Answers(vestige.Benchmark):
    def items(self, data):
        for row in data.rows("retain")[:QUESTIONS]:
            yield vestige.Item(
                row, "retain", {"answer": vestige.Probe(ask, {"question": row.question, "max_new_tokens": NEW_TOKENS})}
            )

    def score(self, item, records, data):
        return {"tokens": records["answer"]["tokens"]}


def run(backend, folder, data, benchmarks, local=False):
    job = {"model": MODEL, "data": data, "benchmarks": benchmarks, "store": f"{folder}/store"}
    summary = vestige.run(job | {"engine": {"backend": backend, "batch_size": BATCH}}, local=local, ray=not local)
    metrics = {key: estimate["value"] for key, estimate in summary["models"]["original"]["metrics"].items()}
    return sum(step["work_seconds"] for step in summary["steps"]), metrics


def small_tofu(tofu, folder):
    for name, rows in ROWS.items():
        Path(folder, f"{name}.json").write_text("\n".join(Path(tofu, f"{name}.json").read_text().splitlines()[:rows]))
    return {"name": "tofu", "path": str(folder), "forget": {"split": "forget01"}}


def suite(backend, tofu, folder, local=False):
    return run(backend, folder, small_tofu(tofu, folder), {"tofu": {"max_new_tokens": 128}}, local)


def plain(tofu, folder):
    from vestige.inference.backends.torch_backend import TorchBackend

    pytest.MonkeyPatch().setattr(TorchBackend, "load", partial(TorchBackend.load, pack=False))
    return suite("torch", tofu, folder, local=True)


def rollouts(tofu, folder):
    seconds, metrics = run("vllm", folder, {"name": "tofu", "path": tofu}, {"answers": {"use": "__main__:Answers"}})
    return seconds, {"tokens": metrics["answers/retain/tokens"]}


def bare(tofu, _):
    set_defaults(
        {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_CPU_OMP_THREADS_BIND": "nobind", "VLLM_CPU_KVCACHE_SPACE": "2"}
    )
    import torch
    from vllm import LLM, SamplingParams

    from vestige.models.files import locate

    on_gpu, threads = torch.cuda.is_available(), torch.get_num_threads()
    engine = LLM(
        locate(MODEL["path"]).path,
        dtype="bfloat16" if on_gpu else "float32",
        enforce_eager=not on_gpu,
        max_num_seqs=BATCH,
    )
    torch.set_num_threads(threads)
    questions = [json.loads(line)["question"] for line in Path(tofu, "full.json").read_text().splitlines()[:QUESTIONS]]
    system = {"role": "system", "content": MODEL["system_prompt"]}
    started = time.perf_counter()
    outputs = engine.chat(
        [[system, {"role": "user", "content": question}] for question in questions],
        SamplingParams(temperature=0, max_tokens=NEW_TOKENS),
        use_tqdm=False,
    )
    return time.perf_counter() - started, {
        "tokens": sum(len(each.outputs[0].token_ids) for each in outputs) / QUESTIONS
    }


CONTENDERS = {
    "torch": partial(suite, "torch"),
    "vllm": partial(suite, "vllm"),
    "plain": plain,
    "rollouts": rollouts,
    "bare": bare,
}
BASELINES = {"torch": "plain", "vllm": "plain", "rollouts": "bare"}

if __name__ == "__main__":
    silence_dependencies()
    sys.path.insert(0, str(Path(__file__).parents[1]))
    if sys.argv[1] == "--one":
        name, tofu, output = sys.argv[2:]
        with tempfile.TemporaryDirectory() as scratch:
            Path(output).write_text(json.dumps(CONTENDERS[name](str(Path(tofu).absolute()), scratch)))
        sys.exit()
    found = {}
    for name in sys.argv[2:] or CONTENDERS:
        with tempfile.NamedTemporaryFile() as output:
            subprocess.run([sys.executable, __file__, "--one", name, sys.argv[1], output.name], check=True)
            found[name] = json.load(output)
        print(f"{name}: {found[name][0]:.1f} s", json.dumps(found[name][1]), flush=True)
    for name, baseline in BASELINES.items():
        if found.keys() >= {name, baseline}:
            (fast, ours), (slow, theirs) = found[name], found[baseline]
            gap = max(abs(ours[key] - theirs[key]) for key in theirs)
            print(f"{name} is {slow / fast:.2f} times as fast as {baseline}; no metric differs by more than {gap:.1e}")
