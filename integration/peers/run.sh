#!/usr/bin/env bash
# Measures one peer from an empty data directory and prints one JSON line.
#
#   run.sh stagebell   [workers|http|cluster|parked] [on]
#   run.sh restate     [run|call|parked]             [on|off]
#   run.sh temporal    [activity|queued|local]       [on|off|memory]
#   run.sh dbos        [steps]                       [on|off]
#   run.sh goworkflows [sqlite|redis]                [on|off]
#   run.sh langgraph   [sqlite]                      [on|off]
#
# The last word says whether commits are fsynced. IN_FLIGHT, POOL (pollers,
# connections, partitions or slots), GOGC and WINDOW override the tuned values below.
# SIZE is the payload in bytes, and SLOW the microseconds that are added to each sync.
# COMMIT measures another commit of Stagebell with its own driver, and RESTATE names a version.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cache=${PEERS_CACHE:-$HOME/.cache/peers}
bin=$cache/bin${COMMIT:+/$COMMIT}
peer=${1:-} variant=${2:-} mode=${3:-on}
usage() { sed -n '4,14s/^# \?//p' "$0" >&2; exit 2; }

case $peer/$variant in
  stagebell/ | stagebell/workers)    variant=workers  in_flight=768 pool=256 ;;
  stagebell/http | stagebell/cluster | stagebell/parked) in_flight=768 pool=256 ;;
  restate/ | restate/run)            variant=run      in_flight=256 pool=2 ;;
  restate/call | restate/parked)                      in_flight=256 pool=2 ;;
  temporal/ | temporal/activity)     variant=activity in_flight=32  pool=8 ;;
  temporal/queued | temporal/local)                   in_flight=32  pool=8 ;;
  dbos/ | dbos/steps)                variant=steps    in_flight=256 pool=20 ;;
  goworkflows/ | goworkflows/sqlite) variant=sqlite   in_flight=64  pool=4 ;;
  goworkflows/redis)                                  in_flight=64  pool=64 ;;
  langgraph/ | langgraph/sqlite)     variant=sqlite   in_flight=64  pool=1 ;;
  *) usage ;;
esac
[[ $mode == on || $mode == off || $peer/$mode == temporal/memory ]] || usage
[[ $peer/$mode != stagebell/off ]] || usage # it has no such setting
pool=${POOL:-$pool}

# Everything runs in a new network namespace that has loopback and nothing else:
# Restate looks for a newer release at each start and has no switch against it.
if [[ ${PEERS_ISOLATED:-} != "$$" ]]; then
  root=$here/../..
  if [[ -n ${COMMIT:-} ]]; then
    mkdir -p "$bin/source"
    git -C "$root" archive "$COMMIT" | tar -x -C "$bin/source"
    root=$bin/source
  fi
  go -C "$root/integration/peers" build -o "$bin/peers" .
  [[ $peer != stagebell ]] || go -C "$root" build -o "$bin/stagebell" ./cmd/stagebell
  [[ $variant != cluster ]] || go -C "$here/../.." build -o "$cache/bin/nats-server" github.com/nats-io/nats-server/v2
  isolate=(unshare --net)
  ((EUID == 0)) || isolate+=(--map-current-user --keep-caps)
  PEERS_ISOLATED=$$ exec "${isolate[@]}" bash "$0" "$@"
fi
ip link set lo up
port=7001 admin_port=7002 node_port=7003 endpoint_port=7004

dir=$(mktemp -d) pids=()
stop() {
  kill -"$stop_signal" "${pids[@]}" 2>/dev/null || true
  wait "${pids[@]}" 2>/dev/null || true
  pids=()
}
cleanup() {
  local status=$?
  if ((${#pids[@]})); then
    ((status == 0)) || tail -n 20 "$dir/server.log" >&2
    stop
  fi
  rm -rf "$dir"
}
trap cleanup EXIT
[[ $(stat -f -c %T "$dir") != tmpfs ]] || echo "warning: fsync is free on tmpfs; point TMPDIR at a disk" >&2

source "$here/servers.sh"

measure() {
  local launched
  launched=$(date +%s%N)
  "start_$peer"
  GOGC=${GOGC:-400} "$bin/peers" "$peer" -variant "$1" -mode "$mode" -dir "$dir" \
    -addr "127.0.0.1:$port" -admin "127.0.0.1:$admin_port" -endpoint "127.0.0.1:$endpoint_port" \
    "${pids[@]/#/-pid=}" ${SIZE:+-size "$SIZE"} -launched "$launched" -pool "$pool" -inflight "${IN_FLIGHT:-$in_flight}" \
    -window "${WINDOW:-10s}" -probe "${PROBE:-0}" -parked "${PARKED:-100000}"
}

if [[ $variant == parked ]]; then
  measure park
  stop
  measure wake
else
  measure "$variant"
fi
