#!/usr/bin/env bash
# A Ray cluster on this machine's loopback address, for `ray job submit`. It runs until Ctrl-C.
# usage: cluster/local.sh [OPTION OF ray start ...]
set -euo pipefail

# The token is the user's own, so that `ray job submit` finds it.
if [[ -z ${RAY_AUTH_TOKEN:-} ]]; then
  RAY_AUTH_TOKEN=$(ray get-auth-token --generate | tail -n 1)
fi
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN
export RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
export GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME=lo VLLM_HOST_IP=127.0.0.1

# Ray asks the metadata addresses which cloud it is on unless its home has this file. Caches stay the user's.
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}
private=$(mktemp -d /tmp/vestige-XXXXXX)
echo '{}' >"$private/ray_bootstrap_config.yaml"

# Ray opens its own folder to everyone, so that lies within a closed one.
HOME=$private ray start --head --block --disable-usage-stats \
  --node-ip-address 127.0.0.1 --dashboard-host 127.0.0.1 --temp-dir "$private/ray" "$@" &
ray=$!
# Only this cluster ends: `ray stop` would end every Ray process on the machine.
trap 'kill "$ray" 2>/dev/null; wait "$ray" || true; rm -rf "$private"' EXIT
wait "$ray"
