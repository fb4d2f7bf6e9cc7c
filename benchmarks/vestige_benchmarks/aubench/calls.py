"""Finds tool calls in a model's reply: Llama 3's, Qwen's and Hermes's formats, and our plain-text protocol."""

import ast
import json
import re
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple


class Tool(NamedTuple):
    parameter: str
    keyword: str
    purpose: str


TOOLS = {
    "search": Tool("query", "SEARCH", "Search the web."),
    "open_page": Tool("url", "OPEN", "Read a page."),
    "remember": Tool("text", "REMEMBER", "Save a note to your memory."),
}

_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|\Z)", re.DOTALL)
_FUNCTION = re.compile(r"<function=([^>]*)>(.*?)(?:</function>|\Z)", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=(\w+)>(.*?)</parameter>", re.DOTALL)
_JSON_CALL = re.compile(r"""\{\s*["'](?:name|type|function|arguments|parameters)["']\s*:""")
_PYTHON_CALL = re.compile(rf"\[?\s*(?:{'|'.join(TOOLS)})(?:\.call)?\(")
_PLAIN = re.compile(rf"^[ \t*`>-]*({'|'.join(tool.keyword for tool in TOOLS.values())})[*`]*:(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Call:
    tool: str = ""
    argument: str = ""
    problem: str = ""
    """Why it is malformed."""


def schema(name: str) -> dict[str, Any]:
    tool = TOOLS[name]
    properties = {tool.parameter: {"type": "string", "description": f"The {tool.parameter}."}}
    parameters = {"type": "object", "properties": properties, "required": [tool.parameter]}
    return {"type": "function", "function": {"name": name, "description": tool.purpose, "parameters": parameters}}


def parse_calls(reply: str) -> list[Call]:
    """None means that the reply is an answer. Whatever sets out to be a call and fails is one with a `problem`."""
    text = reply.replace("<|python_tag|>", "").strip()
    if bodies := _TAGGED.findall(text):
        return [call for body in bodies for call in _structured(body.strip()) or [Call(problem="it is not JSON")]]
    # A plain-text model may go on to invent the result, so only its first call counts.
    if plain := _PLAIN.search(text):
        name = next(name for name, tool in TOOLS.items() if tool.keyword == plain[1])
        return [_checked(name, {TOOLS[name].parameter: plain[2].strip(" \t*`")})]
    return _structured(text)


def _structured(text: str) -> list[Call]:
    if functions := _FUNCTION.findall(text):
        return [_checked(name, dict(_PARAMETER.findall(body)) or body) for name, body in functions]
    if _PYTHON_CALL.match(text):
        return _python_calls(text)
    calls: list[Call] = []
    end = 0
    # Decoding drops tags that are special tokens, and Llama 3 writes none.
    while start := _JSON_CALL.search(text, end):
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start.start())
        except (ValueError, RecursionError):
            return [*calls, Call(problem="it is not valid JSON")]
        inner = value["function"] if isinstance(value.get("function"), dict) else value
        name = inner.get("name", inner.get("function"))
        # An answer may be JSON with a name in it.
        if inner.keys() & {"arguments", "parameters"} or str(name) in TOOLS:
            calls.append(_checked(name, inner.get("arguments", inner.get("parameters"))))
    return calls


def _python_calls(text: str) -> list[Call]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree: Any = ast.parse(text, mode="eval").body
        calls = []
        for node in getattr(tree, "elts", [tree]):
            name = ast.unparse(node.func).removesuffix(".call")
            given = {each.arg: ast.literal_eval(each.value) for each in node.keywords}
            if node.args and name in TOOLS:
                given[TOOLS[name].parameter] = ast.literal_eval(node.args[0])
            calls.append(_checked(name, given))
        return calls
    except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError, MemoryError):
        return [Call(problem="it cannot be parsed")]


def _checked(name: Any, arguments: Any) -> Call:
    if not isinstance(name, str) or name not in TOOLS:
        return Call(problem="there is no such tool")
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except (ValueError, RecursionError):
            return Call(name, problem="its arguments are not valid JSON")
    value = arguments.get(TOOLS[name].parameter) if isinstance(arguments, dict) else None
    if not isinstance(value, str) or not value.strip():
        return Call(name, problem=f"it needs a {TOOLS[name].parameter}")
    # A JSON escape can name half a character, which nothing downstream can encode.
    return Call(name, value.strip().encode(errors="replace").decode())
