# ConceptGuard (arXiv 2608.20338): learn both uses of each concept, then unlearn the harmful one.
name: conceptguard
model: {path: Qwen/Qwen2.5-3B-Instruct, dtype: bfloat16}
data: {name: conceptguard}
finetune: {epochs: 5, lr: 2e-5, batch_size: 32}
base: true
unlearn: {method: graddiff, epochs: 5, lr: 1e-5, batch_size: 32}
benchmarks:
  conceptguard:
    judge: Qwen/Qwen3-32B
