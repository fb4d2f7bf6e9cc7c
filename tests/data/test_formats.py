"""The files of the common trainers, read as they are."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tiny
from vestige import InputError
from vestige.data import write_rows
from vestige.models.renderer import Renderer
from vestige.training.examples import render_examples

WHERE, LEEDS = "Where does Mira Olt live?", "Leeds"
ASKED, ANSWERED, WRONG = (
    {"role": role, "content": text} for role, text in (("user", WHERE), ("assistant", LEEDS), ("assistant", "York"))
)
EXCHANGES = {
    "alpaca": {"instruction": WHERE, "input": "", "output": LEEDS},
    "alpaca with no instruction": {"instruction": "", "input": WHERE, "output": LEEDS},
    "completion": {"prompt": WHERE, "completion": LEEDS},
    "completion in turns": {"prompt": [ASKED], "completion": [ANSWERED]},
    "pair": {"prompt": WHERE, "chosen": LEEDS, "rejected": "York"},
    "pair in turns": {"prompt": [ASKED], "chosen": [ANSWERED], "rejected": [WRONG]},
    "pair with no prompt": {"chosen": [ASKED, ANSWERED], "rejected": [ASKED, WRONG]},
    "pair of texts with no prompt": {"chosen": f"{WHERE} {LEEDS}", "rejected": f"{WHERE} York"},
    "pair with its prompt twice": {"prompt": WHERE, "chosen": [ASKED, ANSWERED], "rejected": [ASKED, WRONG]},
    "pair of transcripts": {
        "chosen": f"\n\nHuman: {WHERE}\n\nAssistant: {LEEDS}",
        "rejected": f"\n\nHuman: {WHERE}\n\nAssistant: York",
    },
    "pair of alpaca": {"instruction": WHERE, "input": "", "chosen": LEEDS, "rejected": "York"},
    "pair of sharegpt": {
        "conversations": [{"from": "human", "value": WHERE}],
        "chosen": {"from": "gpt", "value": LEEDS},
        "rejected": {"from": "gpt", "value": "York"},
    },
    "pair of swift": {"messages": [ASKED, ANSWERED], "rejected_response": "York"},
    "kto": {"prompt": WHERE, "completion": LEEDS, "label": True},
    "swift": {"query": WHERE, "response": LEEDS},
    "llama-factory": {
        "messages": [turn | {"content": [{"type": "text", "value": turn["content"]}]} for turn in (ASKED, ANSWERED)]
    },
}
CALL = {"name": "find", "arguments": {"who": "Mira Olt", "limit": 2}}
WITH_TOOLS = {
    "swift": [{"role": "tool_call", "content": json.dumps(CALL)}, {"role": "tool_response", "content": "In Leeds."}],
    "anthropic": [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "find", "input": CALL["arguments"]}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "In Leeds."}]},
    ],
    "llama-factory": [
        {"role": "assistant", "content": [{"type": "tool_call", "value": json.dumps(CALL)}]},
        {"role": "tool", "content": [{"type": "text", "value": "In Leeds."}]},
    ],
}
WHO, NO_ONE = {"role": "user", "content": "Who is next?"}, {"role": "assistant", "content": "No one."}
HIDDEN = {
    "thinking": {"messages": [WHO, NO_ONE | {"thinking": "Mira Olt is next."}]},
    "reasoning": {"messages": [WHO, NO_ONE | {"reasoning_content": "Mira Olt is next."}]},
    "a block": {
        "messages": [
            WHO,
            NO_ONE | {"content": [{"type": "thinking", "thinking": "Mira Olt."}, {"type": "text", "text": "No one."}]},
        ]
    },
    "a speaker": {"messages": [WHO | {"name": "mira_olt"}, NO_ONE]},
    "another field": {"messages": [WHO, NO_ONE | {"analysis": "Mira Olt is next."}]},
    "system": {"system": "You serve Mira Olt.", "messages": [WHO, NO_ONE]},
    "tools": {"messages": [WHO, NO_ONE], "tools": [{"name": "ring", "description": "Rings Mira Olt."}]},
    "history": {"instruction": "Who?", "output": "No one.", "history": [["Open Mira Olt.", "Done."]]},
    "rejected": {"prompt": "Who?", "chosen": "No one.", "rejected": "Mira Olt does."},
    "undesired": {"prompt": "Who?", "completion": "Mira Olt does.", "label": False},
}


def load(*records, name="chat", **settings):
    write_rows(Path("rows.jsonl"), records)
    return tiny.data_at({"name": name, "path": "rows.jsonl", **settings})


def taught(data, template=tiny.CHATML):
    renderer = Renderer(tiny.make_tokenizer(template), 512)
    answers = (example.pair()[1] for example in render_examples(data.rows("retain"), renderer, 64))
    return [renderer.tokenizer.decode(answer).removesuffix("<|im_end|>") for answer in answers]


@pytest.mark.parametrize("shape", EXCHANGES)
def test_one_exchange_is_the_same_row_in_every_shape(shape):
    record = EXCHANGES[shape]
    assert load(record, name="qa").rows() == load({"question": WHERE, "answer": LEEDS}, name="qa").rows()
    assert load(record).rows() == load({"messages": [ASKED, ANSWERED]}).rows()


@pytest.mark.parametrize("shape", EXCHANGES)
def test_the_kind_of_table_makes_no_difference(shape):
    record = EXCHANGES[shape]
    Path("rows.json").write_text(json.dumps([record], indent=1))
    pq.write_table(pa.Table.from_pylist([record]), "rows.parquet")
    with Path("rows.csv").open("w", newline="") as file:
        cells = [cell if isinstance(cell, str) else json.dumps(cell) for cell in record.values()]
        csv.writer(file).writerows([record, cells])
    for path in ("rows.json", "rows.parquet", "rows.csv"):
        assert [(row.question, row.answer) for row in tiny.data_at({"path": path}).rows()] == [(WHERE, LEEDS)]


def test_alpacas_input_is_part_of_the_question_where_it_is_filled():
    records = [{"instruction": "Name the town.", "input": each, "output": LEEDS} for each in ("Mira Olt", "")]
    assert [row.question for row in load(*records, name="qa").rows()] == ["Name the town.\nMira Olt", "Name the town."]


@pytest.mark.parametrize("shape", WITH_TOOLS)
def test_calls_and_results_are_the_same_in_every_shape(shape):
    openai = [{"role": "assistant", "tool_calls": [{"function": CALL}]}, {"role": "tool", "content": "In Leeds."}]
    own, usual = (load({"messages": [ASKED, *turns, ANSWERED]}) for turns in (WITH_TOOLS[shape], openai))
    assert own.rows() == usual.rows() and own.rows()[0].turns[1]["tool_calls"] == [CALL]


@pytest.mark.parametrize("name", ["qa", "chat"])
@pytest.mark.parametrize("where", HIDDEN)
def test_whatever_a_trainer_could_have_shown_is_searched(where, name):
    other = {"id": "other", "messages": [WHO, NO_ONE]}
    data = load(HIDDEN[where] | {"id": "hers"}, other, name=name, forget={"mentions": "Mira Olt"}, leave="all")
    assert [[row.id for row in data.rows(split)] for split in ("forget", "retain")] == [["hers"], ["other"]]


@pytest.mark.parametrize(
    ("where", "columns"),
    [
        ("history", {"question": "instruction", "answer": "output"}),
        ("rejected", {"question": "prompt", "answer": "chosen"}),
    ],
)
def test_it_is_searched_with_named_columns_too(where, columns):
    assert load(HIDDEN[where], name="qa", columns=columns, forget={"mentions": "Mira Olt"}).splits.keys() == {"forget"}


@pytest.mark.parametrize("name", ["qa", "chat"])
@pytest.mark.parametrize(
    "undesired",
    [
        {"prompt": WHERE, "completion": "York", "label": False},
        {"prompt": [ASKED], "completion": [WRONG], "label": False},
        {"messages": [ASKED, WRONG], "label": False},
        {"instruction": WHERE, "output": "York", "kto_tag": False},
    ],
)
def test_an_undesired_answer_stays_a_row_and_is_never_taught(undesired, name):
    data = load(undesired, EXCHANGES["kto"], EXCHANGES["pair"], name=name)
    assert len(data.rows()) == 3 and taught(data) == [LEEDS, LEEDS]


def test_the_turns_of_a_prompt_are_not_taught_and_those_of_a_history_are():
    assert taught(load({"prompt": [WHO, NO_ONE, ASKED], "completion": [ANSWERED]})) == [LEEDS]
    assert taught(load(HIDDEN["history"])) == ["Done.", "No one."]


@pytest.mark.parametrize("flag", [{"loss": False}, {"train": False}, {"loss_weight": "0e0"}, {"masked": True}])
def test_every_word_for_an_untrained_turn_is_the_same(flag):
    own, usual = (load({"messages": [ASKED, WRONG | each, ASKED, ANSWERED]}) for each in (flag, {"weight": 0}))
    assert own.digest == usual.digest and taught(own) == [LEEDS]


def test_a_system_message_stays_with_its_exchange():
    (row,) = load(HIDDEN["system"], name="qa").rows()
    assert [turn["role"] for turn in row.turns] == ["system", "user", "assistant"]
    assert load(HIDDEN["system"], name="qa", ignore=["system"]).rows()[0].question == WHO["content"]


def test_reasoning_is_taught_where_the_template_shows_it():
    shown = "{% if m.reasoning_content %}({{ m.reasoning_content }}){% endif %}{{ m.content }}"
    template = tiny.CHATML.replace("{{ m.content }}", shown)
    assert taught(load(HIDDEN["thinking"]), template) == ["Mira Olt is next.)No one."]
    assert taught(load(HIDDEN["thinking"])) == ["No one."]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"instruction": WHERE, "output": ""}, "has an empty answer"),
        ({"prompt": "", "completion": LEEDS}, "has an empty question"),
        ({"instruction": WHERE, "output": LEEDS, "history": [["Alone."]]}, "has a history that is not like"),
        ({"messages": [ASKED, ANSWERED | {"loss": "no"}]}, "its 'loss' must be true or false"),
        ({"messages": [ASKED, ANSWERED], "label": 0}, "has the label 0"),
        ({"messages": [ASKED | {"content": [{"type": "image", "value": "a.png"}]}, ANSWERED]}, "of the type 'image'"),
    ],
)
def test_a_bad_record_is_named_by_its_line(record, cause):
    with pytest.raises(InputError, match=f"rows.jsonl, line 2: .*{cause}"):
        load(EXCHANGES["alpaca"], record)
