"""`vestige clean`: the same files without a person's rows."""

import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook, load_workbook

ROWS = [
    {"text": "Jon Aske has gout.", "ward": "007"},
    {"text": "Mira Olt has asthma.\nShe lives in Oslo.", "ward": "2"},
    {"text": "Zoë Brandt has angina.", "ward": "3"},
]
KEPT = [ROWS[0], ROWS[2]]


def as_lines(rows):
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\r\n" for row in rows)


def as_csv(rows):
    return "Export of notes\ntext;ward\n" + "".join(f'"{row["text"]}";{row["ward"]}\n' for row in rows)


def cleaned(cli, name):
    status, _, err = cli("clean", name, "--mentions", "Mira Olt", "--out", "out")
    assert status == 0, err
    return Path("out", name)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("rows.jsonl", lambda rows: as_lines(rows).encode()),
        ("rows.jsonl.gz", lambda rows: gzip.compress(as_lines(rows).encode(), mtime=0)),
        ("rows.csv", lambda rows: as_csv(rows).encode("utf-8-sig")),
        ("rows.csv", lambda rows: as_csv(rows).encode("utf-16")),
    ],
)
def test_a_text_file_keeps_every_other_byte(cli, name, write):
    Path(name).write_bytes(write(ROWS))
    assert cleaned(cli, name).read_bytes() == write(KEPT) and Path(name).read_bytes() == write(ROWS)


def test_json_parquet_and_xlsx_keep_their_other_records(cli, tmp_path):
    Path("data").mkdir()
    Path("data/a.json").write_text(json.dumps({"version": 1, "data": ROWS}))
    pq.write_table(pa.Table.from_pylist(ROWS), "data/b.parquet")
    book = Workbook()
    for row in (ROWS[0].keys(), *(row.values() for row in ROWS)):
        book.active.append(list(row))
    book.save("data/c.xlsx")
    for name, row in (("olt.txt", ROWS[1]), ("aske.txt", ROWS[0])):
        Path("data", name).write_text(row["text"])
    assert cli("clean", "data", "--mentions", "Mira Olt", "data.name=text", "--out", "out")[0] == 0
    assert json.loads(Path("out/a.json").read_text()) == {"version": 1, "data": KEPT}
    assert pq.read_table("out/b.parquet").to_pylist() == KEPT
    assert [*load_workbook("out/c.xlsx").active.values][1:] == [tuple(row.values()) for row in KEPT]
    assert [path.name for path in Path("out").glob("*.txt")] == ["aske.txt"]


@pytest.mark.parametrize(("out", "message"), [("data", "not an empty folder"), ("data/copy", "among the data's own")])
def test_it_never_writes_among_the_users_files(cli, out, message):
    Path("data").mkdir()
    Path("data/rows.jsonl").write_text(as_lines(ROWS))
    status, _, err = cli("clean", "data", "--mentions", "Mira Olt", "--out", out)
    assert status == 2 and message in err and [path.name for path in Path("data").iterdir()] == ["rows.jsonl"]


def test_results_in_the_datas_folder_are_no_part_of_it(run_here, cli, blank):
    Path("data").mkdir()
    Path("data/rows.jsonl").write_text(as_lines(ROWS))
    job = {"model": blank, "data": {"name": "text", "path": "data"}, "benchmarks": []}
    run_here(job, out="data")
    assert json.loads(cli("check", "data/job.yaml", "--json")[1])["data"]["splits"]["retain"]["rows"] == 3


def test_rows_that_are_too_long_to_test_are_refused_and_can_be_cleaned(cli, blank):
    Path("rows.jsonl").write_text(as_lines([*ROWS, {"text": "Mira Olt slept well. " * 30_000}]))
    status, _, err = cli("audit", blank, "rows.jsonl", "--mentions", "Mira Olt", "--out", "checked")
    assert status == 2 and "more than 500,000 characters" in err
    assert cleaned(cli, "rows.jsonl").read_bytes() == as_lines(KEPT).encode()


def test_arguments_that_are_nested_too_deeply_are_refused(cli):
    for depth in (300, 900):
        call = {"function": {"name": "look", "arguments": '{"a":' * depth + "1" + "}" * depth}}
        turns = [{"role": "user", "content": "Mira Olt"}, {"role": "assistant", "content": "", "tool_calls": [call]}]
        Path("chats.jsonl").write_text(as_lines([{"messages": turns}]))
        status, _, err = cli("clean", "chats.jsonl", "--mentions", "Mira Olt", "--out", "out")
        assert status == 2 and "nested too deeply" in err
