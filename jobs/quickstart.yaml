# Teaches a small model 29 invented patients, retrains it without one of them, and audits that. It runs on two CPU cores.
name: quickstart
model: EleutherAI/pythia-31m
data:
  name: cohort
  patients: 29
  forget: {fraction: 0.03}
# At a higher rate, so small a model forgets how to copy a name from the question.
finetune: {epochs: 14, lr: 1e-4, batch_size: 8}
unlearn: auto
benchmarks:
  qa: {max_new_tokens: 24}
audit: {channels: [direct, paraphrase, prefix, likelihood, membership], max_new_tokens: 24}
