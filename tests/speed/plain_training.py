"""NPO, GradDiff and RMU in plain transformers: padded batches, all logits, and a second model as the reference."""

import copy
import time

import torch
from torch.nn.functional import cross_entropy, logsigmoid
from transformers import AutoModelForCausalLM


def padded(pairs, device):
    """The tokens, and which of them are real and which an answer's."""
    length = max(pair.length for pair in pairs)
    ids = torch.tensor([pair.tokens + (0,) * (length - pair.length) for pair in pairs])
    is_real = torch.arange(length) < torch.tensor([[pair.length] for pair in pairs])
    is_answer = is_real & (torch.arange(length) >= torch.tensor([[len(pair.prompt)] for pair in pairs]))
    return ids.to(device), is_real.to(device), is_answer.to(device)


def token_losses(logits, ids, is_answer):
    labels = ids.masked_fill(~is_answer, -100).roll(-1, 1)
    return cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="none").view_as(ids)


def train_plainly(task, method, device):
    """Returns the seconds, and each step's loss."""
    model = AutoModelForCausalLM.from_pretrained(task.model.files.path, dtype=torch.float32).to(device).eval()
    reference = copy.deepcopy(model).requires_grad_(False) if method != "graddiff" else None
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=task.settings.weight_decay)

    def forward(module, examples):
        ids, is_real, is_answer = padded([example.pair() for example in examples], device)
        with torch.autocast(device.type, torch.bfloat16, enabled=task.half):
            output = module(
                input_ids=ids, attention_mask=is_real, output_hidden_states=method == "rmu", use_cache=False
            )
        if method == "rmu":
            return output.hidden_states[task.method.steer_layer + 1].float(), is_answer
        return token_losses(output.logits, ids, is_answer).sum(1), is_answer.sum()

    def distance(states, is_answer, target):
        return (((states - target).square().mean(2) * is_answer).sum(1) / is_answer.sum(1)).mean()

    started, losses = time.perf_counter(), []
    for step in task.schedule:
        forget, retain = forward(model, step.examples["forget"]), forward(model, step.examples["retain"])
        if method == "rmu":
            target = task.method.c * task.method.direction(model.config.hidden_size, task.seed).to(device)
            loss = distance(*forget, target) + distance(*retain, forward(reference, step.examples["retain"])[0])
        elif method == "npo":
            margin = forget[0] - forward(reference, step.examples["forget"])[0]
            loss = -20 * logsigmoid(0.1 * margin).mean() + retain[0].sum() / retain[1]
        else:
            loss = retain[0].sum() / retain[1] - forget[0].sum() / forget[1]
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.param_groups[0]["lr"] = step.lr
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return time.perf_counter() - started, losses
