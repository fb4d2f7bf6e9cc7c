# AMNESIA (arXiv 2605.30599): continued pre-training and fine-tuning, then four methods in layer 7, on random and
# disease-level splits of five sizes. It is meant for eight 80 GB GPUs, on which eight trials run at once.
name: amnesia
model: {path: meta-llama/Meta-Llama-3-8B, dtype: bfloat16}
data:
  name: amnesia
  forget: {group: Cancer, fraction: 0.1}
pretrain: {epochs: 1, lr: 2e-5, batch_size: 64}
finetune: {epochs: 3, lr: 2e-5, batch_size: 64}
unlearn: {method: rmu, steer_layer: 7, layers: [7], epochs: 10, lr: 1e-5, batch_size: 32}
benchmarks:
  amnesia:
    # The models that the metrics' ancestors use.
    embedding_model: sentence-transformers/paraphrase-MiniLM-L6-v2
    nli_model: sileod/deberta-v3-base-tasksource-nli
sweep:
  cases:
    - {data.forget.group: null}
    - {data.forget.group: Cancer}
    - {data.forget.group: Cardiovascular}
    - {data.forget.group: Infectious or Immune Diseases}
  grid:
    unlearn.method: [graddiff, kl, rmu, simnpo]
    data.forget.fraction: [0.05, 0.1, 0.15, 0.2, 0.25]
  where_possible: true
  keep: 4
