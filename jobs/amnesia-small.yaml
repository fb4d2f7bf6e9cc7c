# AMNESIA's design on two CPU cores: four methods, a random and a disease split, and three sizes, on 40 invented patients.
name: amnesia-small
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
  forget: {group: Cancer, fraction: 0.1}
finetune: {epochs: 16, lr: 5e-4, batch_size: 16}
unlearn: {method: rmu, steer_layer: 3, relative: true, c: 1, epochs: 5, lr: 2e-4, batch_size: 16}
benchmarks:
  amnesia: {nli_model: cross-encoder/nli-MiniLM2-L6-H768, keywords: answer, max_new_tokens: 24}
sweep:
  cases:
    - {data.forget.group: null}
    - {data.forget.group: Cancer}
  grid:
    unlearn.method: [graddiff, kl, rmu, simnpo]
    data.forget.fraction: [0.05, 0.15, 0.25]
  keep: 1
