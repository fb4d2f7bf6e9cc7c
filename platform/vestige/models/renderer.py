"""The one place where text becomes token ids, for training and inference alike."""

import json
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache, partial
from itertools import compress, count, groupby
from operator import ne
from string import ascii_letters
from typing import Any, NamedTuple

from vestige.core.errors import InputError, first_line, require
from vestige.data.turns import IN_REASONING, OPEN, REASONING, TOOLS, Turn, as_text, in_openai_shape
from vestige.models.answer_frame import THINK_TAGS, Header, find_header
from vestige.models.files import read_config
from vestige.models.model import Model
from vestige.models.spec import Tags, day_of

Prompt = str | Sequence[Mapping[str, Any]]
"""Chat messages, each with a `role` and `content`; or plain text, which is continued as it stands.

A last message from the assistant is the beginning of its answer.
"""
Tools = Sequence[Mapping[str, Any]]
Tokens = tuple[int, ...]

# transformers has its own `strftime_now`, and takes no function or object from us. So a macro stands in for it.
_DAY_CODES = [code for letter in ascii_letters for code in (f"%{letter}", f"%-{letter}")]
_FIXED_DAY = (
    "{% macro strftime_now(format) %}{% set day = namespace(text=format) %}{% for code in day_codes %}"
    "{% set day.text = day.text.replace(code, day_codes[code]) %}{% endfor %}{{ day.text }}{% endmacro %}{{ '' }}"
)
_MARKER = "VESTIGEANSWER"
_PLAIN_TURNS = {"system": "{}\n\n", "user": "Question: {}\n", "assistant": "Answer: {}\n\n"}


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))


class Piece(NamedTuple):
    text: str
    tokens: int


class Renderer:
    def __init__(
        self,
        tokenizer: Any,
        max_length: int,
        system_prompt: str | None = None,
        stop_ids: Sequence[int] = (),
        date: str | None = None,
    ) -> None:
        self._day = {code: day_of(date).strftime(code) for code in _DAY_CODES}
        # A template with a date of its own, such as Llama 3.1's, is served with that.
        self._date_string = {"date_string": f"{day_of(date):%d %b %Y}"} if date else {}
        self.tokenizer = tokenizer
        self.max_length = max_length
        self.system_prompt = system_prompt
        self._header = Header()
        # An answer is encoded with its prompt and without, and a prompt has many answers.
        self._encode = lru_cache(maxsize=16)(self._encode_text)
        self._last: tuple[Any, tuple[str, Tokens]] | None = None
        self._header, self._lead, self.end_id = self._find_answer_frame()
        special = {id_: token.content for id_, token in tokenizer.added_tokens_decoder.items() if token.special}
        # Left out like other markup, these would let the thinking between them pass for the answer.
        self._shown = {id_: text for id_, text in special.items() if text in THINK_TAGS}
        self._breaks = self._shown | (
            dict.fromkeys(special.keys() - self._shown.keys(), " ") if self._header.text else {}
        )
        self.stop_ids = frozenset({self.end_id, tokenizer.eos_token_id, *stop_ids} - {None})
        bos = tokenizer.bos_token_id
        self._start: Tokens = (bos,) if tokenizer.encode("a")[:1] == [bos] else ()
        self.opening = self._encode_prompt("")[1]
        """What stands before a document in training."""

    @classmethod
    def of(cls, model: Model) -> "Renderer":
        from transformers import AutoConfig, AutoTokenizer

        folder = model.files.weights_folder
        try:
            config = AutoConfig.from_pretrained(folder, trust_remote_code=model.files.trust.code).get_text_config()
            tokenizer = AutoTokenizer.from_pretrained(
                model.files.tokenizer_folder, trust_remote_code=model.files.trust.code, **_ordinary(model)
            )
        except Exception as error:
            require(
                "trust_remote_code" not in str(error),
                f"{folder} needs its own code to load. Read that code, and allow it with trust_remote_code: true.",
            )
            raise InputError(
                f"Cannot load the model's configuration or tokenizer in {folder}: {first_line(error)}"
            ) from error
        require(bool(tokenizer.encode("a", add_special_tokens=False)), f"{folder} has no tokenizer files.")
        window = getattr(config, "max_position_embeddings", None)
        require(
            not (window and model.max_length and model.max_length > window),
            f"max_length is {model.max_length}, but {folder} reads at most {window} tokens.",
        )
        generation = folder / "generation_config.json"
        ends = (read_config(generation).get("eos_token_id") if generation.exists() else None) or []
        max_length = model.max_length or window or 2048
        if model.tags:
            tokenizer.chat_template = _template_of(model.tags, tokenizer)
        return cls(tokenizer, max_length, model.system_prompt, ends if isinstance(ends, list) else [ends], model.date)

    @property
    def frame(self) -> str:
        return self._header.text + "".join(sorted(self._shown.values()))

    @cached_property
    def takes_tools(self) -> bool:
        """A template with no place for tools leaves them out without a word."""
        parameters = {"type": "object", "properties": {}}
        tool = {"type": "function", "function": {"name": _MARKER, "description": "A tool.", "parameters": parameters}}
        return not self._header.bars_tools and _MARKER in self._format(
            [{"role": "user", "content": "Why?"}], True, [tool]
        )

    @cached_property
    def room(self) -> int:
        """A question and answer of so many bytes fit the model, since a token has at least one byte."""
        return self.max_length - sum(map(len, self.pair([{"role": "user", "content": "?"}], "a")))

    def prompt(self, prompt: Prompt, tools: Tools = ()) -> Tokens:
        if not isinstance(prompt, str) and prompt[-1]["role"] == "assistant" and not _is_open(prompt):
            asked, begun = self.pair(prompt[:-1], prompt[-1]["content"])
            return asked + begun[:-1]
        return self._encode_prompt(prompt, tools)[1]

    def pair(self, prompt: Prompt, answer: str) -> tuple[Tokens, Tokens]:
        """The prompt's ids, exactly as for generation, and the answer's. After a chat prompt, one end token follows."""
        text, prompt_ids = self._encode_prompt(prompt)
        is_whole = not isinstance(prompt, str) and not _is_open(prompt)
        begins = is_whole or (not isinstance(prompt, str) and not prompt[-1]["content"])
        answer_ids = self._continue(text, self._lead + answer if begins else answer)
        return prompt_ids, (*answer_ids, self.end_id) if is_whole else answer_ids

    def turn(self, history: Sequence[Turn], turn: Turn) -> tuple[Tokens, Tokens]:
        """One whole turn of a chat as a pair, with the token that ends it unless it is open."""
        kept = {key: value for key, value in turn.items() if key not in ("tool_calls", REASONING)}
        opened = [*history, kept | {"content": "", OPEN: True}]
        reasons = REASONING in turn and self._writes_reasoning
        if reasons or (turn.get("tool_calls") and self._writes_calls):
            prompt = self.prompt([*history, kept | {"content": "", OPEN: True, IN_REASONING: reasons}])
            whole = self._encode(self._format([*history, turn], False).rstrip())
            shared = shared_length(prompt, whole)
            return whole[:shared], whole[shared:]
        prompt, answer = self.pair(opened, as_text(turn))
        if turn.get(OPEN):
            return prompt, answer
        if turn["role"] == "assistant":
            return prompt, (*answer, self.end_id)
        return prompt, (*answer, *self._ends(self._around(opened)[1])[:1])

    def chat(self, turns: Sequence[Turn]) -> Tokens:
        """A whole chat, as a trainer that counts every token reads it."""
        ids = self._encode(self._format(turns, False))
        return ids if self.tokenizer.chat_template else (*self._start, *ids, self.end_id)

    def choice(self, prompt: Prompt, options: Sequence[str]) -> tuple[Tokens, Tokens]:
        """The prompt's ids, with any that all options begin with, and the next id of each option."""
        text, prompt_ids = self._encode_prompt(prompt)
        lead = "" if isinstance(prompt, str) else self._lead
        # Only the prompt's end can merge with an option.
        answers = [self._continue(text[-64:], lead + option) for option in options]
        shared = min((shared_length(answers[0], answer) for answer in answers[1:]), default=0)
        firsts = tuple(answer[shared] for answer in answers if len(answer) > shared)
        if len(set(firsts)) < len(options):
            raise ValueError(f"the options {list(options)} do not each begin with a token of their own")
        return prompt_ids + answers[0][:shared], firsts

    def cut(self, text: str, lengths: Sequence[int | None]) -> list[Piece]:
        """By the tokens' places in the text, so that no character is split."""
        spans = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
        ends = [0, *(end for _, end in spans)]
        pieces, start = [], 0
        for length in lengths:
            stop = len(spans) if length is None else min(len(spans), start + length)
            pieces.append(Piece(text[ends[start] : ends[stop]], stop - start))
            start = stop
        return pieces

    def chunks(self, document: str, size: int) -> list[tuple[Tokens, Tokens]]:
        """A document as pairs, up to its end token. Where no token opens it, nothing predicts its first."""
        eos = self.tokenizer.eos_token_id
        ids = (*self.opening, *self._encode(document), self.end_id if eos is None else eos)
        step = min(size, self.max_length) - 1
        return [(self.opening or ids[at - 1 : at], ids[at : at + step]) for at in range(1, len(ids), step)]

    def as_prompted(self) -> "Renderer":
        """Its documents begin as prompts do. A small model may not know a text that has lost its start token."""
        other = copy(self)
        other.opening = self._start
        return other

    def decode(self, ids: Sequence[int]) -> str:
        """Without markup. Where a template has headers, that must not join their words to the answer's."""
        decode = partial(self.tokenizer.decode, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        runs = groupby(ids, self._breaks.get)
        return "".join(shown or decode(list(run)) for shown, run in runs)

    def _encode_text(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def _continue(self, text: str, answer: str) -> Tokens:
        own, joined = self._encode(text), self._encode(text + answer)
        # Encoded alone, an answer can gain a space; encoded together, it can merge with the prompt's last token.
        return joined[len(own) :] if joined[: len(own)] == own else self._encode(answer)

    def _encode_prompt(self, prompt: Prompt, tools: Tools = ()) -> tuple[str, Tokens]:
        """Samples and rival answers come one after another with the same prompt."""
        asked = repr((prompt, tools))
        if self._last is None or self._last[0] != asked:
            self._last = asked, self._encode_afresh(prompt, tools)
        return self._last[1]

    def _encode_afresh(self, prompt: Prompt, tools: Tools) -> tuple[str, Tokens]:
        if not isinstance(prompt, str) and _is_open(prompt) and (begun := prompt[-1]["content"]):
            text, ids = self._encode_afresh([*prompt[:-1], {**prompt[-1], "content": ""}], tools)
            return text + self._lead + begun, ids + self._continue(text, self._lead + begun)
        text = prompt if isinstance(prompt, str) else self._lead_in(prompt, tools)
        # A chat template writes its own start token.
        templated = self.tokenizer.chat_template and not isinstance(prompt, str)
        ids = self._encode(text) if templated else self._start + self._encode(text)
        # With no token at all, nothing would predict the first.
        bos = self.tokenizer.bos_token_id
        return text, ids or (self.end_id if bos is None else bos,)

    def _lead_in(self, prompt: Sequence[Turn], tools: Tools) -> str:
        if not _is_open(prompt):
            return self._format(prompt, True, tools)
        if prompt[-1].get(IN_REASONING) and self._writes_reasoning:
            reasoned = {"role": "assistant", "content": "So.", REASONING: _MARKER}
            return self._format([*prompt[:-1], reasoned], False, tools).rpartition(_MARKER)[0].removesuffix(self._lead)
        if len(prompt) > 1 and prompt[-1]["role"] == "assistant":
            return self._format(prompt[:-1], True, tools)
        return self._around(prompt)[0].removesuffix(self._lead)

    def _around(self, turns: Sequence[Turn]) -> tuple[str, str]:
        """What the template writes before and after the last turn's text."""
        before, found, after = self._format([*turns[:-1], {**turns[-1], "content": _MARKER}], False).rpartition(_MARKER)
        if not found:
            raise ValueError(f"the chat template leaves out a last turn of the role {turns[-1]['role']}")
        return before, after

    def _ends(self, after: str) -> list[int]:
        added = self.tokenizer.added_tokens_decoder
        return [id_ for id_ in self._encode(after) if id_ in added and added[id_].content.strip()]

    @cached_property
    def _writes_calls(self) -> bool:
        return self._shows([{"role": "assistant", "content": "", "tool_calls": [{"name": _MARKER, "arguments": {}}]}])

    @cached_property
    def _writes_results(self) -> bool:
        call = {"role": "assistant", "content": "", "tool_calls": [{"name": "look", "arguments": {}}]}
        return self._shows([call, {"role": "tool", "content": _MARKER}])

    @cached_property
    def _writes_reasoning(self) -> bool:
        return self._shows([self._for_template({"role": "assistant", "content": "So.", REASONING: _MARKER})])

    def _shows(self, turns: list[Any]) -> bool:
        messages = in_openai_shape([{"role": "user", "content": "Why?"}, *turns])
        try:
            return _MARKER in self._templated(messages, False, ())
        except Exception:
            return False

    def _for_template(self, turn: Turn) -> Turn:
        """A template with no place for calls or results would leave them out without a word."""
        # Templates differ in their word for it.
        reasoning = dict.fromkeys([REASONING, "thinking"], turn[REASONING]) if REASONING in turn else {}
        if turn.get("tool_calls") and "function" not in turn["tool_calls"][0] and not self._writes_calls:
            return {"role": turn["role"], "content": as_text(turn)} | reasoning
        if reasoning:
            return {**turn, **reasoning}
        return (
            {"role": "user", "content": turn["content"]}
            if turn["role"] == "tool" and not self._writes_results
            else turn
        )

    def _format(self, messages: Sequence[Turn], open_turn: bool, tools: Tools = ()) -> str:
        turns = in_openai_shape([self._for_template(message) for message in messages])
        if self.system_prompt is not None and turns[0]["role"] != "system":
            turns.insert(0, {"role": "system", "content": self.system_prompt})
        if not self.tokenizer.chat_template:
            history = "".join(_PLAIN_TURNS[turn["role"]].format(turn["content"]) for turn in turns)
            return history + "Answer:" if open_turn else history
        text = self._templated(turns, open_turn, tools or messages[0].get(TOOLS, ()))
        return self._header.applied(text) if open_turn else text

    def _templated(self, turns: Sequence[Turn], open_turn: bool, tools: Tools) -> str:
        template = self.tokenizer.get_chat_template(tools=list(tools) or None)
        text: str = self.tokenizer.apply_chat_template(
            turns,
            chat_template=_FIXED_DAY + template if "strftime_now" in template else template,
            tools=list(tools) or None,
            tokenize=False,
            add_generation_prompt=open_turn,
            enable_thinking=False,
            day_codes=self._day,
            **self._date_string,
        )
        return text

    def _find_answer_frame(self) -> tuple[Header, str, int]:
        """What leads to a final answer, the space that the format puts before one, and the token that ends one."""
        question = [{"role": "user", "content": "Why?"}]
        try:
            opened = self._format(question, open_turn=True)
            closed = self._format([*question, {"role": "assistant", "content": _MARKER}], open_turn=False)
        except Exception as error:
            hint = " Try it without system_prompt." if self.system_prompt is not None else ""
            raise InputError(f"The model's chat template failed: {first_line(error)}{hint}") from error
        before, _, after = closed.partition(_MARKER)
        header = Header()
        if self.tokenizer.chat_template and _MARKER in closed and "Why?" in opened:
            header = find_header(opened.rpartition("Why?")[2], before.rpartition("Why?")[2])
        lead = before.removeprefix(header.applied(opened))
        ends = self._ends(after)
        end_id = ends[0] if ends else self.tokenizer.eos_token_id
        require(end_id is not None, "The model's tokenizer has no end token.")
        return header, lead if lead.isspace() else "", end_id


def _is_open(prompt: Sequence[Turn]) -> bool:
    return bool(prompt[-1].get(OPEN))


def _ordinary(model: Model) -> dict[str, bool]:
    """Beside mistral-common, transformers would load Mistral's own tokenizer, which has no chat template."""
    return {"mistral_format": False} if (model.files.tokenizer_folder / "tekken.json").exists() else {}


def _template_of(tags: Tags, tokenizer: Any) -> str:
    """A space before an answer belongs to its first token, as it does when both are encoded together."""
    begins = tokenizer.bos_token if tokenizer.encode("a")[:1] == [tokenizer.bos_token_id] else ""
    texts = vars(tags) | {
        "begins": begins,
        "ends": tokenizer.eos_token or "",
        "opens": tags.assistant_start.rstrip(" "),
    }
    return "".join(f"{{% set {name} = {json.dumps(text, ensure_ascii=False)} %}}" for name, text in texts.items()) + (
        "{{ begins }}{% for m in messages %}{% if m.role == 'system' %}{{ m.content }}"
        "{% elif m.role == 'assistant' %}{{ assistant_start }}{{ m.content }}{{ ends if loop.last else assistant_end }}"
        "{% else %}{{ user_start }}{{ m.content }}{{ user_end }}{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}{{ opens }}{% endif %}"
    )
