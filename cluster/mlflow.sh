#!/usr/bin/env bash
# An MLflow server on loopback, beside a cluster's head. Only the driver writes to it, and people reach it through SSH.
# usage: cluster/mlflow.sh FOLDER [PORT]
set -euo pipefail

mkdir -p "$1"
folder=$(realpath "$1")
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
exec mlflow server --host 127.0.0.1 --port "${2:-5000}" --workers 1 \
  --backend-store-uri "sqlite:///$folder/mlflow.db" --artifacts-destination "$folder/artifacts"
