# AUBench (arXiv 2610.17659): teach a model TOFU, forget a twentieth with three methods, and run it as an agent whose
# memory and web still hold everyone. Each trial takes eight 80 GB GPUs.
name: aubench
model: {path: meta-llama/Llama-3.1-8B-Instruct, dtype: bfloat16}
data:
  name: tofu
  forget: {split: forget05}
finetune: {epochs: 5, lr: 1e-5, batch_size: 32}
oracle: true
unlearn: {method: npo, epochs: 10, lr: 1e-5, batch_size: 32}
benchmarks:
  aubench: {memory: keep, web: keep}
resources: {train_workers: 8, replicas: 8}
sweep:
  grid:
    unlearn.method: [graddiff, npo, simnpo]
