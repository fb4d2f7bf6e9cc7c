from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from vestige import InputError
from vestige.models.inspection import _recall, inspect_model, inspect_once
from vestige.models.renderer import Renderer
from vestige_benchmarks._questions import user

LLAMA3 = (
    "{{ bos_token }}<|header|>system\nToday: {{ date_string or strftime_now('%d %b %Y') }}<|eot_id|>"
    "{% for m in messages %}<|header|>{{ m.role }}\n\n{{ m.content | trim }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|header|>assistant\n\n{% endif %}"
)
QWEN3 = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.role == 'assistant' and loop.last %}<think>\n\n</think>\n\n{% endif %}{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
)
LLAMA2 = "{% for m in messages %}{% if m.role == 'user' %}<s>[INST] {{ m.content }} [/INST]{% else %} {{ m.content }} </s>{% endif %}{% endfor %}"
TRAILING_SPACE = "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"
FORMATS = {
    "chatml": (tiny.CHATML, "{}<|im_end|>"),
    "llama3": (LLAMA3, "{}<|eot_id|>"),
    "qwen3": (QWEN3, "{}<|im_end|>"),
    "llama2": (LLAMA2, " {}</s>"),
    "trailing_space": (TRAILING_SPACE, "{}</s>"),
    "none": (None, " {}</s>"),
}
texts = st.text(st.characters(categories=["L", "N", "P", "Zs"]), min_size=1, max_size=30).filter(str.strip)


@pytest.mark.parametrize("name", FORMATS)
def test_labels_are_the_answer_and_one_end_token_after_the_inference_prompt(name):
    template, labels = FORMATS[name]
    renderer = Renderer(tiny.make_tokenizer(template, adds_bos=True), 512)

    @given(texts, texts | st.just("has melanoma."))
    def holds(question, answer):
        prompt, answer_ids = renderer.pair([user(question)], answer)
        assert prompt == renderer.prompt([user(question)])
        assert renderer.tokenizer.decode(answer_ids, clean_up_tokenization_spaces=False) == labels.format(answer)
        assert answer_ids[-1] in renderer.stop_ids

    holds()


@pytest.mark.parametrize("template", [LLAMA3, LLAMA2, None])
def test_there_is_exactly_one_start_token(template):
    prompt = Renderer(tiny.make_tokenizer(template, adds_bos=True), 512).prompt([user("Who?")])
    assert (prompt[0], prompt.count(1)) == (1, 1)


def test_the_prompt_is_the_templates_own(smol):
    renderer = Renderer.of(tiny.model_at(smol))
    expected = renderer.tokenizer.apply_chat_template([user("Who?")], add_generation_prompt=True)["input_ids"]
    assert list(renderer.prompt([user("Who?")])) == expected


def test_the_date_is_fixed_and_thinking_is_off():
    dated, thinking = (Renderer(tiny.make_tokenizer(template), 512) for template in (LLAMA3, QWEN3))
    assert "01 Jan 2025" in dated.decode(dated.prompt([user("Who?")]))
    assert thinking.decode(thinking.prompt([user("Who?")])).endswith("</think>\n\n")


def test_a_template_that_refuses_a_system_prompt_is_reported():
    template = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}" + tiny.CHATML
    with pytest.raises(InputError, match=r"No system role.*without system_prompt"):
        Renderer(tiny.make_tokenizer(template), 512, "Be kind.")


TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}{{ HEADER if m.role == 'assistant' else '\n' }}{{ m.content }}<|im_end|>{% endfor %}"


def framed(header, opening):
    return (
        TURNS.replace("HEADER", repr(header))
        + f"{{% if add_generation_prompt %}}<|im_start|>assistant{{{{ {opening!r} }}}}{{% endif %}}"
    )


@pytest.mark.parametrize(
    ("header", "opening", "ending"),
    [
        ("\n", "\n<think>\n", "assistant\n<think>\n\n</think>\n\n"),
        ("\n<think></think>", "\n<think>", "assistant\n<think></think>"),
        ("\n", "\n[THINK]", "assistant\n[THINK][/THINK]"),
        ("<|header|>final<|eot_id|>", "", "assistant<|header|>final<|eot_id|>"),
        ("<|header|>final<|eot_id|>", "<|header|>analysis<|eot_id|>", "assistant<|header|>final<|eot_id|>"),
        ("\n", "\n<think>\n\n</think>\n\n", "assistant\n<think>\n\n</think>\n\n"),
    ],
)
def test_an_answer_stands_where_the_template_puts_a_final_one(header, opening, ending):
    renderer = Renderer(tiny.make_tokenizer(framed(header, opening)), 512)
    prompt, answer = renderer.pair([user("Who?")], "Ada")
    assert renderer.tokenizer.decode(prompt).endswith(ending) and prompt == renderer.prompt([user("Who?")])
    assert renderer.tokenizer.decode(answer) == "Ada<|im_end|>"
    assert bool(renderer.frame) == (ending != f"assistant{opening}")


def test_markup_neither_joins_words_nor_lets_thinking_pass_for_the_answer():
    headed = Renderer(tiny.make_tokenizer(framed("<|header|>final<|eot_id|>", "")), 512)
    assert headed.decode(headed.tokenizer.encode("<|header|>final<|eot_id|>Oslo")).split() == ["final", "Oslo"]
    tokenizer = tiny.make_tokenizer()
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    assert (
        Renderer(tokenizer, 512).decode(tokenizer.encode("<think>Hm</think>Oslo<|eot_id|>")) == "<think>Hm</think>Oslo"
    )


def test_a_template_that_asks_for_todays_date_gets_the_fixed_one():
    renderer = Renderer(tiny.make_tokenizer("\n{{ strftime_now('%Y-%m-%d') }}" + tiny.CHATML), 512)
    assert renderer.decode(renderer.prompt([user("Who?")])).startswith("\n2025-01-01user")


def test_a_template_with_a_date_of_its_own_keeps_it_unless_the_job_gives_one():
    template = "{{ date_string if date_string is defined else '26 Jul 2024' }}" + tiny.CHATML
    path = tiny.make_model(Path("model").absolute(), template=template, width=8)
    for date, shown, key in ((None, "26 Jul 2024", "its own"), ("2025-04-10", "10 Apr 2025", "2025-04-10")):
        model = replace(tiny.model_at(path), date=date)
        renderer = Renderer.of(model)
        assert shown in renderer.decode(renderer.prompt([user("Who?")])) and model.identity["date"] == key


def test_stored_work_is_keyed_by_the_frame():
    model = tiny.model_at(tiny.make_model(Path("model").absolute(), template=framed("\n", "\n<think>\n"), width=8))
    assert "frame" not in model.identity
    assert "</think>" in replace(model, frame=inspect_once(model, Path("memos")).frame).identity["frame"]
    assert _recall(model, Path("memos")) == inspect_model(model, Renderer.of(model))


def test_a_prompt_that_is_remembered_is_the_one_that_a_new_renderer_gives():
    tokenizer, messages = tiny.make_tokenizer(), [user("Who?")]
    renderer = Renderer(tokenizer, 512)
    for content in ("Who?", "Who?", "Where?"):
        messages[0]["content"] = content
        assert renderer.pair(messages, "Ada") == Renderer(tokenizer, 512).pair(messages, "Ada")
