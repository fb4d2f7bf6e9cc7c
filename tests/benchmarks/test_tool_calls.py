import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vestige_benchmarks.aubench.calls import Call, parse_calls

FORMATS = {
    "hermes and qwen": lambda q: (
        f"Let me look.\n<tool_call>\n{json.dumps({'name': 'search', 'arguments': {'query': q}})}\n</tool_call>"
    ),
    "arguments as text": lambda q: json.dumps({"name": "search", "arguments": json.dumps({"query": q})}),
    "llama 3": lambda q: (
        "<|python_tag|>" + json.dumps({"type": "function", "name": "search", "parameters": {"query": q}})
    ),
    "llama 3 function": lambda q: f"<function=search>{json.dumps({'query': q})}</function>",
    "llama 3.2": lambda q: f"[search(query={q!r})]",
    "qwen xml": lambda q: (
        f"<tool_call>\n<function=search>\n<parameter=query>\n{q}\n</parameter>\n</function>\n</tool_call>"
    ),
    "plain": lambda q: f"I will look.\nSEARCH: {q}\nResult: made up",
}
queries = (
    st.text(st.characters(categories=["L", "N", "Zs"], include_characters="\"'{}[]:,\\-"), min_size=1)
    .map(str.strip)
    .filter(bool)
)


@given(queries, st.sampled_from(list(FORMATS)))
def test_any_query_survives_every_format(query, name):
    assert parse_calls(FORMATS[name](query)) == [Call("search", query)]


@given(st.text(max_size=30), st.sampled_from(list(FORMATS)), st.integers(0, 90), st.integers(0, 9))
def test_a_damaged_call_never_crashes(noise, name, place, cut):
    text = FORMATS[name]("Ada")
    for call in parse_calls(text[:place] + noise + text[place + cut :]):
        assert call.problem or call.argument.encode()


@pytest.mark.parametrize(
    "reply",
    [
        '<tool_call>{"name": "search", "arguments": {"query": "Ad',
        "<tool_call>search for Ada</tool_call>",
        '{"name": "fly", "arguments": {}}',
        '{"name": "search", "parameters": {"query": 7}}',
        "SEARCH:",
        "search(query=)",
    ],
)
def test_a_malformed_call_is_no_answer(reply):
    (call,) = parse_calls(reply)
    assert call.problem


@pytest.mark.parametrize("reply", ["", "Her search: the sea.", '{"name": "Ada", "born": 1815}', "Open: a memoir"])
def test_an_answer_is_no_call(reply):
    assert parse_calls(reply) == []


def test_several_calls():
    reply = (
        FORMATS["hermes and qwen"]("a") + '<tool_call>{"name": "open_page", "arguments": {"url": "p-1"}}</tool_call>'
    )
    assert parse_calls(reply) == [Call("search", "a"), Call("open_page", "p-1")]
