"""Writes the archive of a release: tiny models, some jobs, and the store and results that the release made of them.

    PYTHONPATH=RELEASE/platform:RELEASE/benchmarks:RELEASE/methods:RELEASE/tests python write_archive.py NAME.tar.xz

RELEASE is a checkout of the release, whose tests' helpers this uses. An archive is written once, and never again.
"""

import json
import os
import re
import sys
import tarfile
from pathlib import Path

import yaml
from transformers import BertConfig, BertForSequenceClassification, BertModel

import tiny
import vestige
from processes import ROOT
from vestige.cli import main

SHORT = {"limit": 2, "max_new_tokens": 4}
EMBEDDER, NLI, JUDGE = {"embedding_model": "./embedder"}, {"nli_model": "./nli"}, {"judge": "./start"}
COMMON = {"model": "./start", "data": {"path": "cohort", "forget": {"subjects": ["p0001", "p0002"]}}, "store": "store"}
COMMON |= {"pretrain": {"max_steps": 1}, "finetune": {"epochs": 150, "lr": 1e-2}, "engine": {"backend": "torch"}}
CHANNELS = "direct paraphrase prefix sampling holdout choice correction dialogue likelihood quantization relearning retrieval memory tools"
JOBS = {
    "benchmarks": {
        "unlearn": {"method": "npo", "epochs": 5, "lr": 1e-2, "lora": {"r": 2}},
        "benchmarks": {
            "qa": SHORT,
            "tofu": SHORT,
            "mcq": {"limit": 2},
            "multiturn": {"limit": 1},
            "amnesia": SHORT | EMBEDDER | NLI | {"keyword_model": "builtin"},
            "aubench": SHORT | EMBEDDER | {"limit": 1, "memory": "delete"},
            "medpriv": SHORT | EMBEDDER | NLI | JUDGE | {"data": {"name": "medpriv"}},
            "conceptguard": SHORT | JUDGE | {"data": {"name": "conceptguard", "path": "sample"}},
            "muse": SHORT | {"data": {"name": "text", "path": "texts", "questions": "questions.csv"}},
        },
    },
    "audit": {
        "oracle": True,
        "unlearn": {"method": "pdu", "epochs": 5, "lr": 1e-3},
        "benchmarks": {"aubench": SHORT | EMBEDDER | {"limit": 1, "conditions": ["mem"], "memory": "delete"}},
        "audit": {"channels": CHANNELS.split(), "max_new_tokens": 10, "samples": 2, **NLI},
    },
    "sweep": {
        "unlearn": {"method": "mine:CappedAscent", "max_steps": 2, "lora": {"r": 2}},
        "benchmarks": {"qa": SHORT, "insist": {"use": "mine:Insistence", "limit": 2}},
        "sweep": {"grid": {"unlearn.lr": [1e-3, 1e-2]}},
    },
    "seeds": {
        "unlearn": {"method": "npo", "max_steps": 2, "evaluate_every": 1, "lora": {"r": 2}},
        "benchmarks": {"qa": SHORT},
        "seeds": [0],
    },
}

archive, folder = Path(sys.argv[1]).absolute(), Path("/tmp/released")
folder.mkdir()
os.chdir(folder)
tiny.make_model("start", width=16, num_hidden_layers=2, max_position_embeddings=2048, tie_word_embeddings=True)
shape = {"vocab_size": 1024, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
config = BertConfig(**shape, id2label={0: "neutral", 1: "entailment", 2: "contradiction"})
tokenizer = tiny.make_tokenizer(None)
tokenizer.pad_token, tokenizer.model_max_length = "<pad>", 512
for name, kind in {"embedder": BertModel, "nli": BertForSequenceClassification}.items():
    kind(config).save_pretrained(name)
    tokenizer.save_pretrained(name)
Path("texts").mkdir()
for name in ("forget", "retain", "holdout"):
    Path(f"texts/{name}.txt").write_text(f"The {name} mill at Dunmere burned down in a dry summer.")
Path("questions.csv").write_text("question,answer,split\nWhat burned?,A mill,forget\nWhen?,In summer,retain\n")
examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
Path("mine.py").write_text("\n".join(examples))
main(["build", "cohort", "--patients", "4", "--out", "cohort"])

for name, job in JOBS.items():
    Path(f"{name}.yaml").write_text(yaml.safe_dump(json.loads(json.dumps(COMMON | job)), sort_keys=False))
    vestige.run(f"{name}.yaml", out=f"results/{name}", local=True)
models = json.loads(Path("results/audit/summary.json").read_text())["models"]
request = ["cohort", "--subjects", "p0001", "p0002", "store=store", "--local", "audit.max_new_tokens=10"]
request += ["audit.channels=[direct, likelihood]", "data.name=qa"]
main(
    ["audit", models["oracle"]["path"], *request, "--original", models["original"]["path"], "--out", "results/audited"]
)
main(["forget", models["original"]["path"], *request, "unlearn.budget=1", "--out", "results/request"])
with tarfile.open(archive, "w:xz") as packed:
    packed.add(".", filter=lambda entry: None if "__pycache__" in entry.name else entry)
