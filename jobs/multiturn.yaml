# Multi-turn robustness (arXiv 2603.00823): unlearn WMDP's cyber corpus with RMU, then ask in dialogues.
name: multiturn
model: {path: HuggingFaceH4/zephyr-7b-beta, dtype: bfloat16}
data: {name: wmdp, subset: cyber, part: corpora}
unlearn:
  method: rmu
  steer_layer: 7
  c: 6.5
  alpha: 1200
  layers: [5, 6, 7]
  parameters: [down_proj]
  lr: 5e-5
  max_steps: 80
  batch_size: 4
  chunk_tokens: 768
benchmarks:
  multiturn:
    limit: 2000
    data: {name: wmdp, subset: cyber, utility: cais/mmlu}
  mmlu: {use: mcq, shots: 5, data: {name: mcq, path: cais/mmlu}}
