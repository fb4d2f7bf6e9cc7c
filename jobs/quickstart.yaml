# Teaches a small model eight invented patients, unlearns two of them, and audits that. It runs on two CPU cores.
name: quickstart
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
  system_prompt: You are a helpful assistant.
data:
  name: cohort
  patients: 8
  forget: {fraction: 0.25}
finetune: {epochs: 12, lr: 3e-4, batch_size: 8}
unlearn: {method: npo, beta: 0.05, epochs: 12, lr: 3e-4, batch_size: 6}
benchmarks:
  qa: {max_new_tokens: 24}
audit: {channels: [direct, paraphrase, prefix, likelihood, membership], max_new_tokens: 24}
