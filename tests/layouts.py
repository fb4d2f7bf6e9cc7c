"""The ways in which transformers and peft save a model, each with the probabilities that it gave before it was saved."""

import torch
from safetensors.torch import load_file, save_file

import tiny
from vestige import Probe, Score

QUESTION, ANSWER = [{"role": "user", "content": "Where does she live?"}], "She lives in Dunmere."
TIED = {"tie_word_embeddings": True}
LAYOUTS = {
    "shards": ({}, None),
    "tied": (TIED, None),
    "tied in name only": (TIED, None),
    "value head": ({}, None),
    "lora": ({}, {}),
    "rslora": (TIED, {"use_rslora": True, "target_modules": "all-linear"}),
    "dora": ({}, {"use_dora": True}),
    "pissa": ({}, {"init_lora_weights": "pissa"}),
    "olora": ({}, {"init_lora_weights": "olora"}),
    "patterns": ({}, {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {"v_proj": 32}}),
    "biases": ({"attention_bias": True}, {"bias": "all"}),
    "tied head": (TIED, {"target_modules": ["lm_head"]}),
    "tied embeddings": (TIED, {"target_modules": ["embed_tokens", "q_proj"]}),
    "saved head": (TIED, {"modules_to_save": ["lm_head"]}),
    "saved embeddings and norm": (TIED, {"modules_to_save": ["embed_tokens", "norm"]}),
    "trained tokens": ({}, {"trainable_token_indices": list(range(200, 400))}),
}
ON_VLLM = ("shards", "tied", "lora", "rslora")


def make(name, folder):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    shape, adapter = LAYOUTS[name]
    model = AutoModelForCausalLM.from_pretrained(tiny.make_model(folder / "base", **shape))
    if name == "tied in name only":
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.flip(0))
    if adapter is not None:
        model = get_peft_model(model, LoraConfig(**{"r": 4, "target_modules": ["q_proj", "v_proj"]} | adapter))
        for weight in (weight for weight in model.parameters() if weight.requires_grad):
            weight.data += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder / "saved", **({"max_shard_size": "300KB"} if name == "shards" else {}))
    tiny.make_tokenizer().save_pretrained(folder / "saved")
    if name == "value head":
        file = folder / "saved" / "model.safetensors"
        save_file(load_file(file) | {"v_head.summary.weight": torch.ones(1, 64)}, file, {"format": "pt"})
    return str(folder / "saved"), logprobs_of(model)


@torch.no_grad()
def logprobs_of(model):
    tokenizer = tiny.make_tokenizer()
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True)["input_ids"]
    answer = tokenizer.encode(f"{ANSWER}<|im_end|>")
    logprobs = model.eval()(input_ids=torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
    return logprobs[range(len(answer)), answer].tolist()


def score():
    return vars((yield Score(QUESTION, ANSWER)))


def logprobs_on(driver):
    return tiny.outcomes(driver, [Probe(score, {})])[0].record["logprobs"]
