# ConceptGuard (arXiv 2608.20338): learn both uses of each concept, then unlearn ever more of the harmful ones.
name: conceptguard
model: {path: Qwen/Qwen2.5-3B-Instruct, dtype: bfloat16}
data: {name: conceptguard}
finetune: {epochs: 5, lr: 2e-5, batch_size: 32}
base: true
unlearn: {method: simnpo, epochs: 5, batch_size: 32}
benchmarks:
  conceptguard:
    judge: Qwen/Qwen3-32B
sweep:
  grid:
    unlearn.method: [ga, simnpo, rmu, undial]
    data.forget.fraction: [0.25, 0.5, 0.75, 1.0]
  keep: 4
