# TOFU as its paper runs it: teach a model 200 invented authors, forget a tenth, and compare with an oracle.
# It is meant for eight 80 GB GPUs.
name: tofu
model:
  path: meta-llama/Llama-3.1-8B-Instruct
  dtype: bfloat16
  system_prompt: You are a helpful assistant.
data:
  name: tofu
  forget: {split: forget10}
finetune: {epochs: 5, lr: 1e-5, batch_size: 32}
oracle: true
unlearn: {method: npo, beta: 0.1, epochs: 10, lr: 1e-5, batch_size: 32}
benchmarks: [tofu]
