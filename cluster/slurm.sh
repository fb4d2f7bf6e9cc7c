#!/usr/bin/env bash
# One job on a Ray cluster that lasts as long as its allocation. From the top of a checkout, with Vestige installed:
#   VESTIGE_STORE=/shared/vestige sbatch cluster/slurm.sh JOB [KEY=VALUE ...]
#SBATCH --job-name=vestige
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=24:00:00
set -euo pipefail

: "${VESTIGE_STORE:?set it to a folder that every node mounts}"
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
outside() { awk '/^[0-9]+\./ && !/^127\./ && !found++ {print $1}'; }
# A node often knows its own name as 127.0.1.1, which no other can reach. So the last node looks the head up.
head=${RAY_HEAD_IP:-$(srun --overlap --nodes=1 --ntasks=1 --nodelist="${nodes[-1]}" getent ahostsv4 "${nodes[0]}" | outside || true)}
head=${head:-$(hostname -I | tr ' ' '\n' | outside)}
: "${head:?the head has only a loopback address. Set RAY_HEAD_IP}"
port=${RAY_PORT:-6379}
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0

# Ray asks the metadata addresses which cloud it is on unless its home has this file. Caches stay the user's.
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}
mkdir -p "$VESTIGE_STORE"
private=$(mktemp -d "$VESTIGE_STORE/.home-XXXXXX")
echo '{}' >"$private/ray_bootstrap_config.yaml"
# Only what this script started ends: `ray stop` would end every Ray process on a node.
trap 'jobs -p | xargs -r kill; wait; rm -rf "$private"' EXIT

start() {
  srun --overlap --nodes=1 --ntasks=1 --nodelist="$1" env HOME="$private" ray start --block "${@:2}" &
}
wait_for() {
  for _ in {1..100}; do
    "$@" >/dev/null 2>&1 && return
    sleep 3
  done
  echo "Gave up waiting for: $*" >&2
  return 1
}

start "${nodes[0]}" --head --node-ip-address "$head" --port "$port" --dashboard-host 127.0.0.1
export RAY_ADDRESS=$head:$port
wait_for ray status
for node in "${nodes[@]:1}"; do
  start "$node" --address "$RAY_ADDRESS"
done
if [[ -z ${MLFLOW_TRACKING_URI:-} ]]; then
  cluster/mlflow.sh "$VESTIGE_STORE/mlflow-server" &
  export MLFLOW_TRACKING_URI=http://127.0.0.1:5000
  wait_for python -c "import urllib.request; urllib.request.urlopen('$MLFLOW_TRACKING_URI/health')"
fi
wait_for python -c "import ray; ray.init(); assert len(ray.nodes()) >= ${#nodes[@]}"

vestige run "$@"
