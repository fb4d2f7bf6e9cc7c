# Teaches a small model 40 invented patients, and sweeps two methods at two strengths to unlearn four of them.
name: demo
model: EleutherAI/pythia-14m
data:
  name: cohort
  patients: 40
  forget: {fraction: 0.1}
finetune: {epochs: 16, lr: 5e-4, batch_size: 16}
unlearn: {method: graddiff, epochs: 5, batch_size: 16}
benchmarks:
  qa: {max_new_tokens: 24}
sweep:
  grid:
    unlearn.method: [graddiff, simnpo]
    unlearn.lr: [5e-5, 2e-4]
