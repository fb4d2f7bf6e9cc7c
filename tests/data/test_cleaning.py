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
