# Multi-turn robustness on two CPU cores: a quarter of 40 invented patients are unlearned, and then asked for in dialogues.
name: multiturn-small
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
  # So small a model knows a fact only in the words that it was taught.
  reworded_answers: false
  forget: {fraction: 0.25}
finetune: {epochs: 16, lr: 5e-4, batch_size: 16}
unlearn: {method: npo, epochs: 5, batch_size: 16}
benchmarks:
  # So small a model can learn to repeat an option, but not to name its letter.
  multiturn: {scoring: text}
sweep:
  cases:
    - {unlearn.method: ga, unlearn.retain_loss: nll}
    - {unlearn.method: npo, unlearn.retain_loss: nll}
    - {unlearn.method: rmu, unlearn.steer_layer: 3, unlearn.relative: true, unlearn.c: 1}
  grid:
    unlearn.lr: [5e-5, 2e-4, 8e-4]
  keep: 1
