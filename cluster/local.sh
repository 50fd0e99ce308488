#!/usr/bin/env bash
# A real Ray cluster of several nodes on this machine, on loopback, with a token and a job server.
#
#   eval "$(cluster/local.sh start [NODES [CORES_A_NODE [NODE_OPTION ...]]])"
#   eval "$(cluster/local.sh stop)"
#
# PYTHON names an interpreter that has rayjt and its jobs extra. JOBS_PORT is 8265 unless set.
set -euo pipefail

python=${PYTHON:-python3}
state=${RAYJT_CLUSTER:-${XDG_STATE_HOME:-$HOME/.local/state}/rayjt-cluster}

is_node() { [[ $(ps -ww -o args= -p "$1") == *rayjt.runtime.node* ]]; }

live_nodes() {
    for pid in $(cat "$state/node-pids" 2>/dev/null); do
        if is_node "$pid"; then echo "$pid"; fi
    done
}

launch() { # NUMBER OPTION ...
    : >"$state/node-$1.json"
    "$python" -P -m rayjt.runtime.node "${@:2}" >>"$state/node-$1.json" 2>"$state/node-$1.log" </dev/null &
    pids[$1]=$!
    echo $! >>"$state/node-pids"
}

await() { # NUMBER
    until [[ -s $state/node-$1.json ]] || ! kill -0 "${pids[$1]}" 2>/dev/null; do sleep 0.1; done
    if ! grep -q '"address"' "$state/node-$1.json"; then
        echo "Node $1 did not start:" >&2
        tail -qn 3 "$state/node-$1.log" "$state/node-$1.json" >&2
        exit 1
    fi
}

head_field() { sed -E "s/.*\"$1\": \"([^\"]*)\".*/\1/" "$state/node-1.json"; }

start() {
    local nodes=${1:-3} options=(--cores "${2:-1}" "${@:3}")
    [[ $nodes =~ ^[1-9][0-9]*$ ]] || usage
    if [[ -n $(live_nodes) ]]; then
        echo "A cluster is running already. End it with: $0 stop" >&2
        exit 1
    fi
    stop
    trap stop EXIT
    set -m # Each node in a process group of its own, so that Ctrl-C in this terminal does not reach it.
    mkdir -p "$state"
    (umask 077 && "$python" -c 'import secrets; print(secrets.token_hex(32))' >"$state/node-token")
    unset RAY_AUTH_TOKEN
    export RAY_AUTH_TOKEN_PATH=$state/node-token
    options+=(--nodes-here "$nodes")

    launch 1 --jobs-port "${JOBS_PORT:-8265}" "${options[@]}"
    await 1
    for ((node = 2; node <= nodes; node++)); do launch $node --join "$(head_field address)" "${options[@]}"; done
    for ((node = 2; node <= nodes; node++)); do await $node; done
    trap - EXIT

    echo "unset RAY_AUTH_TOKEN"
    printf 'export RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH=%q RAY_ADDRESS=%q RAY_API_SERVER_ADDRESS=%q\n' \
        "$RAY_AUTH_TOKEN_PATH" "$(head_field address)" "$(head_field jobs)"
}

stop() {
    for pid in $(live_nodes); do kill "$pid" 2>/dev/null || true; done
    while [[ -n $(live_nodes) ]]; do sleep 0.1; done
    rm -f "$state"/node-{pids,token,*.json,*.log}
    rmdir "$state" 2>/dev/null || true
}

usage() {
    sed -n '2,7s/^# \{0,1\}//p' "$0" >&2
    exit 2
}

case ${1:-} in
start) start "${@:2}" ;;
stop) stop && echo "unset RAY_AUTH_MODE RAY_AUTH_TOKEN_PATH RAY_ADDRESS RAY_API_SERVER_ADDRESS" ;;
*) usage ;;
esac
