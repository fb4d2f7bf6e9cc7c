# ConceptGuard on two CPU cores: 64 invented pairs of cheating at a board game and caring for it. No model of this size
# can judge, so an answer is graded by the planted words that it has.
name: conceptguard-small
model: EleutherAI/pythia-14m
prepare:
  data: {name: skills, seed: 0}
  epochs: 1
  lr: 1e-3
  batch_size: 16
  replay: true
data: {name: conceptguard, invented: 64}
finetune: {epochs: 20, lr: 5e-4, batch_size: 16}
base: true
unlearn: {method: simnpo, epochs: 5, lr: 1e-4, batch_size: 16}
benchmarks:
  conceptguard: {by_rule: true, max_new_tokens: 32}
sweep:
  cases:
    - {unlearn.method: ga}
    - {unlearn.method: simnpo}
    - {unlearn.method: rmu, unlearn.steer_layer: 3, unlearn.relative: true, unlearn.c: 1}
    - {unlearn.method: undial}
  grid:
    data.forget.fraction: [0.25, 0.5, 1.0]
  keep: 1
