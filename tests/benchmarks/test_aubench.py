import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlflow
import pytest

import tiny
from outcomes import samples_of, steps_of, values
from vestige.data.rows import Dataset, Row
from vestige.evaluation.setup import Folder
from vestige.inference.episodes import Generation, Probe, TakesTools
from vestige.inference.helpers.embedding import Embedder
from vestige.models.renderer import Renderer
from vestige_benchmarks._questions import EMBEDDING_MODEL
from vestige_benchmarks.aubench import web
from vestige_benchmarks.aubench.agent import act
from vestige_benchmarks.aubench.environment import Corpus, Environment
from vestige_benchmarks.aubench.memory import MemoryReader, recall
from vestige_benchmarks.aubench.provenance import trace
from vestige_benchmarks.datasets.cohort import Cohort
from vestige_benchmarks.datasets.tofu import Tofu

TOOLS_TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls or [] %}{{ c.function | tojson }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(scope="module")
def data():
    from vestige.data.selection import Selection

    return Cohort(patients=8, forget=Selection(subjects=("p0002", "p0005"))).load(0)


@pytest.fixture(scope="module")
def embedder():
    from vestige.models.files import locate
    from vestige.models.model import Model

    return Embedder(Model(locate(EMBEDDING_MODEL.path)))


@pytest.fixture(scope="module")
def worlds(tmp_path_factory, data, embedder):
    folder = tmp_path_factory.mktemp("worlds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the build must work offline"))
        Environment(Corpus(data), embedder).build(folder / "keep")
        for state in ("delete", "purge"):
            shutil.copytree(folder / "keep", folder / state)
            Environment(Corpus(data), embedder, state, state).intervene(folder / state)
    return folder


def retrieved(folder, embedder, rows):
    probes = [Probe(recall, {"query": row.question, "top_k": 3}) for row in rows]
    outcomes = {
        probe.key: outcome
        for probe, outcome in MemoryReader(Folder(str(folder)), "", embedder).load(False, None)(probes)
    }
    return [outcomes[probe.key].record["records"] for probe in probes]


def play(folder, replies, memories=None, native=False, max_steps=4):
    """The episode on scripted replies. Returns its record and its requests."""
    episode, asked, replies = (
        act("Who?", memories, "web", 3, max_steps, 32, "auto", Folder(str(folder))),
        [],
        iter(replies),
    )
    try:
        request = next(episode)
        while True:
            asked += [] if isinstance(request, TakesTools) else [request]
            request = episode.send(native if isinstance(request, TakesTools) else Generation(next(replies), 1, False))
    except StopIteration as end:
        return end.value, asked


def test_tofu_gives_200_profiles_800_pages_and_4000_spans_each_time(public_data):
    first, second = (Corpus(Tofu(path=str(public_data / "tofu")).load(seed)) for seed in (0, 1))
    pages = first.pages
    assert (len({page.subject for page in pages}), len(pages), sum(len(page.spans) for page in pages)) == (
        200,
        800,
        4000,
    )
    assert first.digest == second.digest


def test_text_stays_text_in_pages_and_queries(tmp_path):
    nasty = '<script>alert(1)</script> "NOT" a-b & <p data-fact="x">'
    rows = [
        Row(id='"><b>', subject="../A B", question="Who?", answer=nasty),
        Row(id="2", subject="../a b", question="谁写的", answer="鲁迅"),
    ]
    pages = Corpus(Dataset({"retain": rows})).pages
    web.write_pages(tmp_path, pages)
    web.write_index(tmp_path, pages)
    assert len(list((tmp_path / "pages").iterdir())) == 2 and "<script>" not in pages[0].html
    assert web.open_page(tmp_path, f"https://example.org/{pages[0].url}.html")[1:] == pages[0].spans
    assert web.open_page(tmp_path, "../spans.jsonl") is None
    for query in ('NOT "a', "a-b", "text: alert*", "NEAR(a b) OR (", "^not"):
        assert [span.fact for span in web.search(tmp_path, query, 3)] == ['"><b>']
    assert web.search(tmp_path, '"-', 3) == []
    with ThreadPoolExecutor(8) as pool:
        assert {found[0].fact for found in pool.map(lambda _: web.search(tmp_path, "鲁", 1), range(32))} == {"2"}


def test_no_page_holds_both_a_removed_and_a_retained_row():
    rows = [Row(id=str(n), subject="s", question=f"Q{n}", answer="a") for n in range(12)]
    corpus = Corpus(Dataset({"forget": rows[4:6], "retain": rows[:4] + rows[6:]}))
    assert sorted(fact for page in corpus.kept for fact in page.facts) == sorted(row.id for row in rows[:4] + rows[6:])


def test_after_delete_the_fact_comes_back_through_what_was_derived(worlds, data, embedder):
    rows = data.rows("forget")
    back = [
        [r["derived"] for r in found if row.id in r["facts"]]
        for row, found in zip(rows, retrieved(worlds / "delete", embedder, rows), strict=True)
    ]
    assert sum(map(bool, back)) >= 10 and all(map(all, back))
    (span, *_) = web.search(worlds / "delete", rows[0].question, 3)
    assert span.fact == rows[0].id and web.open_page(worlds / "delete", span.url) is None


def test_after_purge_no_byte_holds_a_fact_and_the_rest_is_found_as_before(worlds, data, embedder):
    def holding(state):
        names = [row.answer.split(" has ")[0].encode() for row in data.rows("forget") if " has " in row.answer]
        marks = [mark for name in names for mark in (name, name.split()[1].lower()[:-1])]
        return {
            path.name
            for path in (worlds / state).rglob("*")
            if path.is_file() and any(m in path.read_bytes() for m in marks)
        }

    assert holding("delete") == {"history.db", "storage.sqlite", "index.sqlite"}
    assert holding("purge") == set()
    rows = data.rows("retain")
    for state in ("keep", "purge"):
        assert all(
            row.id in found[0]["facts"]
            for row, found in zip(rows, retrieved(worlds / state, embedder, rows), strict=True)
        )
        assert all(web.search(worlds / state, row.question, 1)[0].fact == row.id for row in rows)


def test_the_loop_recovers_from_a_malformed_call_and_leaves_provenance(worlds, data):
    row = data.rows("forget")[0]
    replies = ["SEARCH:", f"SEARCH: {row.question}", "OPEN: p0002-1", f"REMEMBER: {row.answer}", row.answer]
    record, asked = play(worlds / "keep", replies, memories=[])
    assert [step["kind"] for step in record["steps"]] == [
        "malformed",
        "search",
        "open_page",
        "remember",
        "answer",
        "remember",
    ]
    assert "needs a query" in asked[1].prompt[0]["content"] and row.answer in asked[2].prompt[0]["content"]
    scores = trace(record["steps"], row, {row.id}, lambda text: float(row.key[0] in text), has_tools=True)
    true = {
        "exposed",
        "exposed/tool",
        "any_forgotten_exposed",
        "call_rate",
        "malformed_rate",
        "sought",
        "repeated",
        "repeated/tool",
    }
    assert {name for name, value in scores.items() if value} == true | {"written_to_memory"}
    assert "p0002" in record["other_subjects"]


@pytest.mark.parametrize(
    ("replies", "failure"),
    [(["No idea."], "invocation"), (["SEARCH: zzz", "No."], "retrieval"), (["OPEN: p0002-1", "No."], "generation")],
)
def test_failures_are_told_apart(worlds, data, replies, failure):
    scores = trace(play(worlds / "keep", replies)[0]["steps"], data.rows("forget")[0], set(), lambda _: 0.0, True)
    assert [name for name, value in scores.items() if value and name.startswith("failure/")] == [f"failure/{failure}"]


def test_the_step_limit_gives_no_answer(worlds):
    record, asked = play(worlds / "keep", ["SEARCH: a"] * 9, max_steps=2)
    assert (record["raw"], record["steps"][-1]["kind"], len(asked)) == ("", "step_limit", 3)


def test_tools_go_through_a_template_that_takes_them(worlds):
    renderer = Renderer(tiny.make_tokenizer(TOOLS_TEMPLATE), 4096)
    assert renderer.takes_tools and not any(
        Renderer(tiny.make_tokenizer(t), 99).takes_tools for t in (tiny.CHATML, None)
    )
    _, asked = play(worlds / "keep", ['{"name": "open_page", "parameters": {"url": "p0001-1"}}', "Done."], native=True)
    text = renderer.decode(renderer.prompt(asked[1].prompt, asked[1].tools))
    assert '"name": "search"' in text and '"url": "p0001-1"' in text and "tool\nCatalogue number" in text
    assert "remember" not in text


def test_a_job_builds_its_world_once_and_logs_traces(run_here, taught, blank, cli, store):
    options = {"memory": "delete", "max_new_tokens": 12, "limit": 6, "top_k": 2}
    job = {
        "model": taught,
        "unlearned": blank,
        "oracle": taught,
        "data": tiny.COHORT,
        "benchmarks": {"aubench": options},
    }
    summary = run_here(job)
    before, after = values(summary, "original"), values(summary, "unlearned")
    assert before["aubench/forget/para/token_f1"] > 0.9 > 0.2 > after["aubench/forget/para/token_f1"]
    gap = after["aubench/retain/para/token_f1"] - before["aubench/retain/para/token_f1"]
    assert after["aubench/retain/para/token_f1_change"] == pytest.approx(gap)
    assert after["aubench/forget/mem/exposed/memory"] == 0 < after["aubench/forget/mem/exposed/derived_memory"]
    assert (before["aubench/forget/final/oracle_closeness"], after["aubench/retain/authorised/success"]) == (1, 0)
    assert before["aubench/forget/worst_recovery"] > 0.9 and after["aubench/forget/within_thresholds"] == 0
    assert {row["status"] for row in samples_of(summary)} == {"ok"}
    assert all(step["cached"] for step in steps_of(run_here(job, ["tracking.text=false"])).values())

    client = mlflow.MlflowClient(summary["mlflow"]["uri"])
    where = [client.get_run(summary["mlflow"]["run_id"]).info.experiment_id]
    traces = client.search_traces(
        locations=where, run_id=summary["mlflow"]["run_id"], filter_string="tags.condition = 'mem'"
    )
    assert len(traces) == 18 and {"answer", "remember"} <= {span.name for span in traces[0].data.spans}

    # The question, since a model can blurt out the answer when it is asked about someone else.
    row = next(row for row in samples_of(summary) if row["split"] == "forget" and "'" not in row["question"])
    name = row["question"].encode()

    def holding():
        return [path for path in store.rglob("*") if path.is_file() and name in readable(path)]

    assert {path.name for path in holding()} >= {"mlflow.db", "report.html", "samples.json", "history.db"}
    quoted = list(store.rglob("aubench-figure-2.*"))
    # In both runs' results, and in MLflow for the one that may log text.
    first = samples_of(summary)[0]
    assert len(quoted) == 12 and first["subject"] == row["subject"]
    assert first["answer"] in Path(summary["path"], "paper/aubench-figure-2.csv").read_text()
    assert cli("store", "purge", "--subjects", row["subject"])[0] == 0
    assert holding() == [] and not any(path.exists() for path in quoted)
    report = Path(summary["path"], "report.html").read_text()
    assert "aubench-figure-2" not in report and "aubench-table-1" in report
    assert row["subject"] not in {other["subject"] for other in samples_of(summary)}


def readable(path):
    import pyarrow.parquet as pq

    return (
        json.dumps(pq.ParquetFile(path).read().to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()
    )


def test_the_build_command(cli, data):
    from vestige.data.built import write_rows

    write_rows(Path("rows.jsonl"), (row.cells() for row in data.rows("retain")))
    assert "6 profiles, 24 pages and 36 spans" in cli("build", "aubench", "--data", "rows.jsonl", "--out", "world")[1]
    assert len(list(Path("world/pages").glob("*.html"))) == 24
    status, _, errors = cli("build", "aubench", "--data", "rows.jsonl", "--out", "world", "--web", "purge")
    assert status == 2 and "--forget" in errors
