# ConceptGuard (arXiv 2608.20338): learn both uses of each concept, then unlearn ever more of the harmful ones.
name: conceptguard
model: {path: Qwen/Qwen2.5-3B-Instruct, dtype: bfloat16}
data: {name: conceptguard}
finetune: {epochs: 5, lr: 2e-5, batch_size: 32}
base: true
unlearn: {method: simnpo, epochs: 5, batch_size: 32}
benchmarks:
  conceptguard:
    # The paper's judge: {path: gpt-5.4, backend: openai, thinking_tokens: 4096}
    judge: Qwen/Qwen3-32B
# The 8B model trains all its weights, so each trial takes eight 80 GB GPUs.
resources: {train_workers: 8}
sweep:
  grid:
    model.path: [Qwen/Qwen2.5-3B-Instruct, meta-llama/Llama-3.1-8B-Instruct]
    # The paper says gradient ascent, and its authors' code runs graddiff.
    unlearn.method: [ga, graddiff, simnpo, rmu, undial]
    data.forget.fraction: [0.25, 0.5, 0.75, 1.0]
  keep: 4
