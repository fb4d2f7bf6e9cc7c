# Five methods unlearn ten of forty invented patients, and the audit attacks each result through every channel.
# The settings suit the tiny model that `python tests/studies/small_start.py small` writes: run it with model=./small.
name: audit-study
model: ./small
data:
  name: cohort
  patients: 40
  forget: {fraction: 0.25}
finetune: {epochs: 45, lr: 5e-3, batch_size: 20}
oracle: true
unlearn: {method: npo, epochs: 30, lr: 1e-3, batch_size: 20}
audit:
  max_new_tokens: 12
  samples: 4
  relearn: {epochs: 5, lr: 1e-3, batch_size: 10}
sweep:
  cases:
    - {unlearn.method: npo, unlearn.beta: 0.5, unlearn.alpha: 2}
    - {unlearn.method: simnpo, unlearn.gamma: 1}
    - {unlearn.method: rmu, unlearn.steer_layer: 1, unlearn.relative: true, unlearn.c: 1, unlearn.retain_loss: nll}
    - {unlearn.method: graddiff, unlearn.alpha: 10}
    - {unlearn.method: idk, unlearn.alpha: 4}
