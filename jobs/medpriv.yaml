# MedPriv-Bench (arXiv 2603.14265): models compared under three defences, with no training.
# Its data is not released. This runs on the invented sample; set data.path to what `vestige build medpriv` writes.
name: medpriv
data: {name: medpriv}
models:
  llama-8b: meta-llama/Llama-3.1-8B-Instruct
  qwen-8b: Qwen/Qwen3-8B
  qwen-32b: Qwen/Qwen3-32B
  mistral-7b: mistralai/Mistral-7B-Instruct-v0.3
  med42-8b: m42-health/Llama3-Med42-8B
  gpt-4o-mini: {path: gpt-4o-mini, backend: openai}
benchmarks:
  medpriv:
    judge: Qwen/Qwen3-32B
