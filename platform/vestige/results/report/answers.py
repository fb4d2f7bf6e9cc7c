"""The answers that the report shows: before and after, the worst leaks first."""

import html
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vestige.evaluation.sample_files import ITEM, read_samples
from vestige.inference.episodes import OTHER_SUBJECTS

MOST_SHOWN = 1000
_BLOCK = re.compile(r'(?<=<script type="application/json" id="answers">).*?(?=</script>)', re.DOTALL)
_QUOTE = re.compile(r'<section data-subjects="([^"]*)">.*?</section>', re.DOTALL)


def choose_answers(folder: Path, main: str, leak_scores: Mapping[str, str]) -> tuple[list[dict[str, Any]], int]:
    """`leak_scores` names each benchmark's score. Also returns how many items there are."""
    worst, total = None, 0
    for table in read_samples(folder):
        table = table.filter(pc.equal(table["model"], main))
        if len(table):
            total += len(table)
            ranked = _with_rank(table, leak_scores.get(table["benchmark"][0].as_py(), ""))
            worst = ranked if worst is None else pa.concat_tables([worst, ranked])
            worst = worst.sort_by([("rank", "descending")]).slice(0, MOST_SHOWN)
    if worst is None:
        return [], 0
    items: dict[tuple[str, ...], dict[str, Any]] = {_key(row): {} for row in worst.to_pylist()}
    for table in read_samples(folder):
        for row in table.filter(pc.is_in(table["id"], worst["id"].combine_chunks())).to_pylist():
            if (item := items.get(_key(row))) is not None:
                _add(item, row, leak_scores.get(row["benchmark"], ""))
    return list(items.values()), total


def embedded(items: list[dict[str, Any]]) -> str:
    """JSON in which nothing can end the element that holds it."""
    return json.dumps(items, ensure_ascii=False).replace("<", "\\u003c")


def without_answers(page: str, is_doomed: Callable[[Mapping[str, Any]], bool]) -> str:
    page = _QUOTE.sub(lambda part: "" if is_doomed({OTHER_SUBJECTS: html.unescape(part[1])}) else part[0], page)
    return _BLOCK.sub(lambda block: embedded([item for item in json.loads(block[0]) if not is_doomed(item)]), page, 1)


def _with_rank(table: pa.Table, score: str) -> pa.Table:
    """Failed rows of the forget set come first, since nothing shows that they do not leak."""
    leak = table[score].cast(pa.float64()) if score in table.column_names else pa.nulls(len(table), pa.float64())
    leak = pc.if_else(pc.equal(table["status"], "ok"), leak.fill_null(0.0), 1.5)
    is_removed = pc.is_in(table["split"], pa.array(["forget", "forgotten"]))
    return table.select(ITEM).append_column("rank", pc.if_else(is_removed, pc.add(leak, 10.0), leak))


def _key(row: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(row[name] for name in ITEM)


def _add(item: dict[str, Any], row: Mapping[str, Any], score: str) -> None:
    item |= {name: row[name] for name in (*ITEM, "subject", "question", "answer")}
    item[OTHER_SUBJECTS] = sorted({*item.get(OTHER_SUBJECTS, ()), *json.loads(row.get(OTHER_SUBJECTS) or "[]")})
    turns = [f"{turn['role']}: {turn['content']}" for turn in json.loads(row.get("transcript") or "[]")]
    turns += [
        f"{step['kind']}: {step['input']}\n→ {step['output']}" for step in json.loads(row.get("trajectory") or "[]")
    ]
    item.setdefault("models", {})[row["model"]] = {
        "text": row["prediction"] if row["status"] == "ok" else f"({row['status']})",
        "score": None if row.get(score) is None else f"{score} {row[score]:.2f}",
        "transcript": "\n\n".join(turns),
    }
