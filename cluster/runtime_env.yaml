# From the top of a checkout:
#   ray job submit --runtime-env cluster/runtime_env.yaml -- python -m vestige run JOB
# submit.sh does the same, and appends HF_TOKEN for gated models. So env_vars must stay last.
working_dir: .
excludes: [.git, .venv*, .tools, .s3, docs]
env_vars:
  # Without this, the job would run whichever Vestige is installed on the cluster, not the uploaded one.
  PYTHONPATH: platform:benchmarks:methods
  DO_NOT_TRACK: "1"
  HF_HUB_DISABLE_TELEMETRY: "1"
  MLFLOW_DISABLE_TELEMETRY: "true"
  VLLM_NO_USAGE_STATS: "1"
