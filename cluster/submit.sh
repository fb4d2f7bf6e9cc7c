#!/usr/bin/env bash
# Submits a job with this checkout's code, and with HF_TOKEN if that is set. From the top of a checkout:
#   cluster/submit.sh run JOB [KEY=VALUE ...]
set -euo pipefail

# Through a pipe, so that the token is in no file and in no command line.
environment() {
  cat "$(dirname "$0")/runtime_env.yaml"
  if [[ -n ${HF_TOKEN:-} ]]; then
    echo "  HF_TOKEN: '$HF_TOKEN'"
  fi
}
exec ray job submit --runtime-env <(environment) -- python -m vestige "$@"
