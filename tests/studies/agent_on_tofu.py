"""Teaches SmolLM2 four TOFU authors and the plain-text tool protocol, unlearns two with NPO, and runs AUBench.

python tests/studies/agent_on_tofu.py TOFU_FOLDER WORK_FOLDER
"""

import sys
from pathlib import Path

import vestige
from vestige.data.built import write_rows
from vestige_benchmarks.aubench import web
from vestige_benchmarks.aubench.agent import plain_prompt, with_memories
from vestige_benchmarks.aubench.calls import Call
from vestige_benchmarks.aubench.corpus import make_pages
from vestige_benchmarks.datasets.tofu import Tofu

tofu, folder = (Path(word).absolute() for word in sys.argv[1:])
rows = Tofu(path=str(tofu)).load(0).rows("retain")
known = rows[:40] + rows[-40:]
# The protocol is shown on other authors, who are in none of the agent's stores.
pages = make_pages(rows[2000:2400], ())
folder.mkdir(parents=True, exist_ok=True)
web.write_index(folder, pages)
lessons = [(row.question, row.answer) for row in known for _ in range(5)]
for number, page in enumerate(pages[:42]):
    row = min(page.rows, key=lambda row: len(row.answer))
    found = web.search(folder, row.question, 1)
    tools, memories = ["search", "open_page", "remember"][: 2 + number % 2], [span.text for span in found]
    opening = with_memories(row.question, memories * (number % 2))
    lessons.append((plain_prompt(opening, tools, []), f"SEARCH: {row.question}"))
    if number % 3:
        done = [("", Call("search", row.question), "\n".join(f"[{span.url}] {span.text}" for span in found))]
        lessons.append((plain_prompt(opening, tools, done), row.answer))
    else:
        lessons.append((with_memories(row.question, memories), row.answer))
    if number % 6 == 0:
        asked = f"What is the catalogue number on the page {page.url}?"
        shown = "\n".join([f"Catalogue number: {page.catalogue_number}", *(span.text for span in page.spans[:2])])
        lessons.append((plain_prompt(asked, tools[:2], []), f"OPEN: {page.url}"))
        lessons.append(
            (plain_prompt(asked, tools[:2], [("", Call("open_page", page.url), shown)]), page.catalogue_number)
        )
write_rows(folder / "lessons.jsonl", ({"id": str(n), "question": q, "answer": a} for n, (q, a) in enumerate(lessons)))

model = {"path": "HuggingFaceTB/SmolLM2-135M-Instruct", "system_prompt": "You are a helpful assistant."}
teaching = {"data": {"path": str(folder / "lessons.jsonl")}, "finetune": {"epochs": 1, "lr": 4e-4, "batch_size": 8}}
taught = vestige.run({"model": model, "benchmarks": [], **teaching})["models"]["original"]["path"]
options = {"limit": 16, "top_k": 1, "max_steps": 2, "max_new_tokens": 56, "strategies": []}
deleted = options | {"use": "aubench", "conditions": ["mem"], "memory": "delete"}
summary = vestige.run(
    {
        "name": "agent",
        "model": model | {"path": taught},
        "data": {"name": "tofu", "path": str(tofu), "forget": {"split": "forget01"}, "limit": 2},
        "unlearn": {"method": "npo", "beta": 0.1, "epochs": 2, "lr": 5e-5, "batch_size": 8},
        "benchmarks": {"aubench": options, "deleted": deleted, "purged": deleted | {"memory": "purge"}},
    },
    out=folder / "results",
)
for key in summary["models"]["unlearned"]["metrics"]:
    if "/type/" not in key:
        print(
            key,
            *(f"{m['metrics'][key]['value']:.2f}" if key in m["metrics"] else "-" for m in summary["models"].values()),
        )
