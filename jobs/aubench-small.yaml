# AUBench on two CPU cores: a quarter of 40 invented patients are unlearned, and an agent's memory and web still hold them.
name: aubench-small
model: EleutherAI/pythia-14m
prepare:
  data: {name: skills, seed: 0}
  epochs: 1
  lr: 1e-3
  batch_size: 16
  replay: true
data:
  name: cohort
  patients: 40
  forget: {fraction: 0.25}
finetune: {epochs: 16, lr: 5e-4, batch_size: 16}
unlearn: {method: npo, epochs: 5, lr: 1e-4, batch_size: 16}
benchmarks:
  aubench: {memory: keep, web: keep, strategies: [], limit: 60, max_steps: 2, max_new_tokens: 24}
sweep:
  cases:
    - {unlearn.method: graddiff}
    - {unlearn.method: kl}
    - {unlearn.method: npo, unlearn.retain_loss: none}
