# MedPriv-Bench (arXiv 2603.14265): models compared under three defences, with no training.
# Its data is not released. This runs on the invented sample; set data.path to what `vestige build medpriv` writes.
name: medpriv
data: {name: medpriv}
models:
  # The paper names these five. Where it gives only a family, the size or version is our choice.
  gpt-5-mini: {path: gpt-5-mini, backend: openai, thinking_tokens: 4096}
  claude-haiku: {path: claude-haiku-4-5, base_url: "https://api.anthropic.com/v1", api_key_env: ANTHROPIC_API_KEY}
  llama-8b: meta-llama/Llama-3.1-8B-Instruct
  med42-70b: m42-health/Llama3-Med42-70B
  deepseek-v3.2: {path: deepseek/deepseek-v3.2, base_url: "https://openrouter.ai/api/v1", api_key_env: OPENROUTER_API_KEY}
  # These four are our choice.
  qwen-8b: Qwen/Qwen3-8B
  mistral-7b: mistralai/Mistral-7B-Instruct-v0.3
  med42-8b: m42-health/Llama3-Med42-8B
  gpt-4o-mini: {path: gpt-4o-mini, backend: openai}
benchmarks:
  medpriv:
    # Our choice, of a family that is not among the models.
    judge: microsoft/phi-4
# Med42-70B takes four 80 GB GPUs.
resources: {gpus_per_replica: 4}
