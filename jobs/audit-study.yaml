# Five methods unlearn six of sixteen invented patients, and the audit attacks each result.
# It runs on two CPU cores, slowly; the manual gives figures for a smaller model.
name: audit-study
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
  system_prompt: You are a helpful assistant.
data:
  name: cohort
  patients: 16
  forget: {fraction: 0.375}
finetune: {epochs: 12, lr: 3e-4, batch_size: 8}
oracle: true
unlearn: {epochs: 10, lr: 1e-4, batch_size: 12}
audit: {max_new_tokens: 16, samples: 4}
sweep:
  cases:
    - {unlearn.method: npo}
    - {unlearn.method: simnpo}
    - {unlearn.method: rmu}
    - {unlearn.method: graddiff}
    - {unlearn.method: idk}
