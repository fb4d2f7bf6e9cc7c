"""Models that are trained outside Vestige, by transformers' own Trainer, as a user's would be."""

import torch

from tiny import CHATML


def train_outside(base, records, folder, lora=None, answers_only=False, keeps_files=True, **arguments):
    """`records` have `text` or `messages`. Returns the model's folder."""
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer, DataCollatorForSeq2Seq, Trainer, TrainingArguments

    tokenizer = AutoTokenizer.from_pretrained(base)
    tokenizer.chat_template = tokenizer.chat_template or CHATML.replace("<|im_end|>", tokenizer.eos_token)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    if lora:
        torch.manual_seed(0)
        model = get_peft_model(
            model, LoraConfig(r=lora, lora_alpha=lora, target_modules="all-linear", task_type="CAUSAL_LM")
        )

    def tokens(turns, **more):
        return tokenizer.encode(tokenizer.apply_chat_template(turns, tokenize=False, **more), add_special_tokens=False)

    def example(record):
        if "text" in record:
            ids = tokenizer.encode(record["text"] + tokenizer.eos_token)
            return {"input_ids": ids, "labels": ids}
        turns = record["messages"]
        ids = tokens(turns)
        labels = [-100] * len(ids) if answers_only else [*ids]
        for place in (place for place, turn in enumerate(turns) if answers_only and turn["role"] == "assistant"):
            own = slice(len(tokens(turns[:place], add_generation_prompt=True)), len(tokens(turns[: place + 1])) - 1)
            labels[own] = ids[own]
        return {"input_ids": ids, "labels": labels}

    quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True, "logging_strategy": "no", "use_cpu": True}
    trainer = Trainer(
        model,
        TrainingArguments(str(folder), **quiet | arguments),
        DataCollatorForSeq2Seq(tokenizer),
        list(map(example, records)),
        processing_class=tokenizer,
    )
    trainer.train()
    if keeps_files:
        trainer.save_model()
        trainer.save_state()
    else:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return str(folder)
