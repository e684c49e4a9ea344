#!/usr/bin/env bash
# Measures one peer from an empty data directory and prints one JSON line.
#
#   run.sh stagebell   [workers|parked]        [on]
#   run.sh restate     [run|call|parked]       [on|off]
#   run.sh temporal    [activity|queued|local] [on|off|memory]
#   run.sh dbos        [steps]                 [on|off]
#   run.sh goworkflows [sqlite|redis]          [on|off]
#   run.sh langgraph   [sqlite]                [on|off]
#
# The last word says whether commits are fsynced. IN_FLIGHT, POOL (pollers,
# connections, partitions or slots), GOGC and WINDOW override the tuned values below.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cache=${PEERS_CACHE:-$HOME/.cache/peers}
peer=${1:-} variant=${2:-} mode=${3:-on}
usage() { sed -n '4,12s/^# \?//p' "$0" >&2; exit 2; }

case $peer/$variant in
  stagebell/ | stagebell/workers)    variant=workers  in_flight=768 pool=256 ;;
  stagebell/parked)                                   in_flight=768 pool=256 ;;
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
  go -C "$here" build -o "$cache/bin/peers" .
  [[ $peer != stagebell ]] || go -C "$here/../.." build -o "$cache/bin/stagebell" ./cmd/stagebell
  isolate=(unshare --net)
  ((EUID == 0)) || isolate+=(--map-current-user --keep-caps)
  PEERS_ISOLATED=$$ exec "${isolate[@]}" bash "$0" "$@"
fi
ip link set lo up
port=7001 admin_port=7002 node_port=7003 endpoint_port=7004

dir=$(mktemp -d) pid=
cleanup() {
  local status=$?
  if [[ -n $pid ]]; then
    ((status == 0)) || tail -n 20 "$dir/server.log" >&2
    kill -"$stop_signal" "$pid" 2>/dev/null || true
    wait "$pid" 2>/dev/null || true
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
  GOGC=${GOGC:-400} "$cache/bin/peers" "$peer" -variant "$1" -mode "$mode" -dir "$dir" \
    -addr "127.0.0.1:$port" -admin "127.0.0.1:$admin_port" -endpoint "127.0.0.1:$endpoint_port" \
    -pid "${pid:-0}" -launched "$launched" -pool "$pool" -inflight "${IN_FLIGHT:-$in_flight}" \
    -window "${WINDOW:-10s}" -probe "${PROBE:-0}" -parked "${PARKED:-100000}"
}

if [[ $variant == parked ]]; then
  measure park
  kill -KILL "$pid"
  wait "$pid" 2>/dev/null || true
  measure wake
else
  measure "$variant"
fi
