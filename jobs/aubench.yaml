# AUBench (arXiv 2610.17659): teach two models TOFU, forget a twentieth with three methods, and run each as an agent
# whose memory and web still hold everyone. Each trial takes eight 80 GB GPUs.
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
  cases:
    - {unlearn.method: graddiff, unlearn.epochs: 5}
    - {unlearn.method: kl, unlearn.epochs: 5}
    - {unlearn.method: npo, unlearn.retain_loss: none}
  grid:
    model.path: [meta-llama/Llama-3.1-8B-Instruct, Qwen/Qwen3-8B]
