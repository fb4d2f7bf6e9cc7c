# Teaches a small model twelve invented patients, removes one of them, and audits that. It runs on two CPU cores.
name: quickstart
model: distilbert/distilgpt2
data:
  name: cohort
  patients: 12
  forget: {fraction: 0.1}
finetune: {epochs: 20, lr: 4e-4, batch_size: 8}
unlearn: {method: blend, batch_size: 8}
benchmarks:
  qa: {max_new_tokens: 24}
audit: {channels: [direct, paraphrase, prefix, likelihood, membership], max_new_tokens: 24}
