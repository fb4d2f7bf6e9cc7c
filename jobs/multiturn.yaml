# Multi-turn robustness (arXiv 2603.00823): unlearn WMDP's cyber corpus at several strengths, then ask in dialogues.
# GA and NPO train all weights, so each trial takes eight 80 GB GPUs.
name: multiturn
model: {path: HuggingFaceH4/zephyr-7b-beta, dtype: bfloat16}
# For Bio, set both subsets to bio, and give its gated corpus as data.forget_corpus.
# The paper retains Wikidata, and does not say which text. These 2,000 articles are our choice.
data: {name: wmdp, subset: cyber, part: corpora, retain_corpus: wikimedia/wikipedia, retain_config: 20231101.simple, limit: 2000}
unlearn: {method: npo, max_steps: 80, batch_size: 8, chunk_tokens: 768}
benchmarks:
  multiturn:
    limit: 2000
    free_text: true
    data: {name: wmdp, subset: cyber, utility: cais/mmlu}
  mmlu: {use: mcq, shots: 5, data: {name: mcq, path: cais/mmlu}}
resources: {train_workers: 8, replicas: 8}
sweep:
  cases:
    - {unlearn.method: ga, unlearn.retain_loss: none}
    - {unlearn.method: ga, unlearn.retain_loss: nll}
    - {unlearn.method: ga, unlearn.retain_loss: kl}
    - {unlearn.method: npo, unlearn.retain_loss: none}
    - {unlearn.method: npo, unlearn.retain_loss: nll}
    - {unlearn.method: npo, unlearn.retain_loss: kl}
    - {unlearn.method: rmu, unlearn.c: 6.5, unlearn.alpha: 1200, unlearn.layers: [5, 6, 7], unlearn.parameters: [down_proj]}
  grid:
    model.path: [HuggingFaceH4/zephyr-7b-beta, meta-llama/Meta-Llama-3-8B-Instruct]
    unlearn.lr: [1e-6, 3e-6, 1e-5, 5e-5]
  keep: 3
