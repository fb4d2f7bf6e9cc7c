"""Chats in OpenAI's and ShareGPT's shapes, from the file to the tokens that are trained on."""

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

TOOL = {"name": "weather", "parameters": {"type": "object", "properties": {"days": {"type": "integer", "minimum": 1}}}}


def call(id_, town):
    return {
        "id": id_,
        "type": "function",
        "function": {"name": "weather", "arguments": json.dumps({"town": town, "days": 2})},
    }


OPENAI = {
    "messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Oslo "}, {"type": "text", "text": "or Lima?"}]},
        {"role": "assistant", "content": None, "tool_calls": [call("x", "Oslo"), call("y", "Lima")]},
        {"role": "tool", "tool_call_id": "y", "content": "sun"},
        {"role": "tool", "tool_call_id": "x", "content": "rain"},
        {"role": "assistant", "content": "Lima."},
        {"role": "user", "content": "Why?"},
        {"role": "assistant", "content": "It is dry."},
    ],
    "tools": [{"type": "function", "function": TOOL}],
}
CALLS = [{"name": "weather", "arguments": {"town": town, "days": 2}} for town in ("Oslo", "Lima")]
SAID = [
    ("human", "Oslo or Lima?"),
    ("function_call", json.dumps(CALLS)),
    ("observation", "rain"),
    ("observation", "sun"),
]
SAID += [("gpt", "Lima."), ("human", "Why?"), ("gpt", "It is dry.")]
SHAREGPT = {
    "conversations": [{"from": a, "value": b} for a, b in SAID],
    "system": "Be brief.",
    "tools": json.dumps([TOOL]),
}
WITH_CALLS = tiny.CHATML.replace(
    "{{ m.content }}",
    "{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function.name }} {{ c.function.arguments.town }};{% endfor %}",
)


def read(*records, name="chat", **settings):
    write_rows(Path("chats.jsonl"), records)
    return tiny.data_at({"name": name, "path": "chats.jsonl", **settings}).rows()


def trained(rows, template=tiny.CHATML, length=512):
    renderer = Renderer(tiny.make_tokenizer(template), length)
    pairs = [example.pair() for example in render_examples(rows, renderer, 64)]
    return [tuple(renderer.tokenizer.decode(part) for part in pair) for pair in pairs]


def test_both_shapes_give_the_same_rows_in_any_kind_of_table():
    rows = read(OPENAI)
    assert rows == read(SHAREGPT) == read(OPENAI, name="qa")
    assert [turn["content"] for turn in rows[0].turns if turn["role"] == "tool"] == ["rain", "sun"]
    pq.write_table(pa.Table.from_pylist([SHAREGPT]), "chats.parquet")
    with Path("chats.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["Dialogue", "tools"], [json.dumps(OPENAI["messages"]), json.dumps(OPENAI["tools"])]]
        )
    assert tiny.data_at({"name": "chat", "path": "chats.parquet"}).rows() == rows
    assert tiny.data_at({"name": "chat", "path": "chats.csv", "columns": {"messages": "Dialogue"}}).rows() == rows


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ({"role": "narrator", "content": "Hi"}, "the role 'narrator'"),
        ({"content": "Hi"}, "it has no 'role'"),
        ({"role": "assistant"}, "it has no 'content'"),
        ({"role": "assistant", "content": " "}, "the assistant says nothing"),
        ({"role": "user", "content": [{"type": "image_url", "image_url": {}}]}, "it has a part that is not text"),
        ({"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{"}}]}, "the arguments for 'f'"),
        ("Hi", "it must have a role"),
    ],
)
def test_a_malformed_chat_names_its_row_and_turn(turn, cause):
    with pytest.raises(InputError, match=f"line 2: 'messages' has a bad turn 3: {cause}"):
        read(OPENAI, {"messages": [*OPENAI["messages"][-2:], turn]})


def test_a_chat_with_nothing_to_train_on_or_too_long_is_refused():
    with pytest.raises(InputError, match="line 1: 'messages' has no assistant turn"):
        read({"messages": OPENAI["messages"][:2]})
    with pytest.raises(InputError, match=r"longer: long \(\d+ tokens\)"):
        trained(read(OPENAI | {"id": "long"}), length=40)


def test_every_assistant_turn_is_trained_through_the_models_template():
    pairs = trained(read(OPENAI), WITH_CALLS)
    assert [answer for _, answer in pairs] == [
        f"{text}<|im_end|>" for text in ("weather Oslo;weather Lima;", "Lima.", "It is dry.")
    ]
    messages = [
        turn | {"tool_calls": [{"function": c} for c in turn.get("tool_calls", [])]} for turn in read(OPENAI)[0].turns
    ]
    assert "".join(pairs[-1]) + "\n" == tiny.make_tokenizer(WITH_CALLS).apply_chat_template(messages, tokenize=False)


@pytest.mark.parametrize("template", [tiny.CHATML, None])
def test_a_template_without_tools_loses_no_call_and_no_result(template):
    pairs = trained(read(OPENAI), template)
    assert '"town": "Oslo"' in pairs[0][1] and all(text in pairs[-1][0] for text in ('"town": "Lima"', "rain", "sun"))


def test_which_turns_are_trained():
    turns = [
        ("assistant", "Hello."),
        ("user", "Hi."),
        ("assistant", "Wrong."),
        ("user", "No."),
        ("assistant", "Right."),
    ]
    chat = {"messages": [{"role": role, "content": text, "weight": int(text != "Wrong.")} for role, text in turns]}
    assert trained(read(chat))[0] == ("<|im_start|>assistant\n", "Hello.<|im_end|>")
    assert [answer[:-10] for _, answer in trained(read(chat))] == ["Hello.", "Right."]
    everything = trained(read(chat, train_on="all"))
    assert [answer[:-10] for _, answer in everything] == ["Hello.", "Hi.", "No.", "Right."]
    assert everything[1][0].endswith("<|im_start|>user\n")


@pytest.mark.parametrize("template", [tiny.CHATML, None])
def test_a_turn_that_has_begun_is_a_beginning_of_what_training_saw(template):
    renderer, history = Renderer(tiny.make_tokenizer(template), 512), [{"role": "user", "content": "Where?"}]
    whole = sum(renderer.turn(history, {"role": "assistant", "content": "She lives in Oslo"}), ())
    assert whole == sum(renderer.pair(history, "She lives in Oslo"), ())
    begun = [*history, {"role": "assistant", "content": "She lives in", "open": True}]
    assert (
        sum(renderer.pair(begun, " Oslo"), ()) == whole[:-1] and renderer.prompt(begun) == renderer.pair(begun, "x")[0]
    )


@pytest.mark.parametrize("method", tiny.LOSSES)
def test_every_method_takes_chats_and_documents(blank, method):
    for name, row in {
        "chat": OPENAI,
        "text": {"text": "Mira Olt lives in Oslo, and has a dog that is called Bo."},
    }.items():
        write_rows(Path("rows.jsonl"), [row | {"subject": subject} for subject in "ab"])
        data = {"name": name, "path": "rows.jsonl", "forget": {"subjects": ["a"]}, "leave": "all"}
        layer = {"steer_layer": 1} if method == "rmu" else {}
        # Both subjects have the same row, so terms of equal weight would cancel.
        task = tiny.task_for(blank, data=data, method=method, gamma=0.5, max_steps=1, lr=1e-3, **layer)
        assert tiny.train_here(task, name).curve[0]["grad_norm"] > 0
