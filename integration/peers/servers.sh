# Sourced by run.sh. Each function starts one peer's server, on loopback only and
# with telemetry off. The data is thrown away, so nothing shuts down gracefully.
stop_signal=KILL

serve() {
  local slow=()
  ((${SLOW:-0} == 0)) || slow=(strace -D -f --seccomp-bpf -qq -o /dev/null
    -e 'trace=fsync,fdatasync' -e "inject=fsync,fdatasync:delay_exit=$SLOW")
  "${slow[@]}" "$@" >>"$dir/server.log" 2>&1 &
  pids+=($!)
}

# by_mode ON OFF prints the setting for the fsync mode in force.
by_mode() { if [[ $mode == on ]]; then echo "$1"; else echo "$2"; fi; }

start_stagebell() {
  local args=(--listen "127.0.0.1:$port" --data "$dir/data")
  if [[ $variant == cluster ]]; then
    start_nodes
    args=(--server "127.0.0.1:$port" --index "$dir/index" --trust-sync)
    [[ $("$bin/stagebell" serve --help) == *--trust-sync* ]] || args=("${args[@]:0:2}") # a COMMIT from before those flags
  fi
  serve env -u GOGC "$bin/stagebell" serve "$here/stagebell.yaml" --http "127.0.0.1:$admin_port" "${args[@]}"
  # The nodes' first election may take longer than the driver waits.
  [[ $variant != cluster ]] || timeout 90 sh -c 'until grep -q "INF ready" "$0"; do sleep 0.1; done' "$dir/server.log"
}

# start_nodes starts three on the settings of deploy/nats.conf.
start_nodes() {
  local n
  mkdir "$dir/access"
  cp "$here/../../deploy/nats.conf" "$dir"
  : >"$dir/access/server.conf"
  echo 'routes: ["nats://127.0.0.1:7020", "nats://127.0.0.1:7021", "nats://127.0.0.1:7022"]' >"$dir/access/cluster.conf"
  for n in 0 1 2; do
    serve env -u GOGC NODE_NAME="node-$n" STORE_DIR="\"$dir/node-$n\"" CLIENT_ADDRESS="127.0.0.1:$((port + 100 * n))" \
      CLUSTER_ADDRESS="127.0.0.1:702$n" MONITOR_ADDRESS="127.0.0.1:703$n" "$cache/bin/nats-server" --config "$dir/nats.conf"
  done
}

start_restate() {
  cat >"$dir/restate.toml" <<TOML
base-dir = "$dir/data"
disable-telemetry = true
disable-prometheus = true
log-filter = "warn"
listen-mode = "tcp"
bind-ip = "127.0.0.1"
bind-port = $node_port
advertised-host = "127.0.0.1"
default-num-partitions = $pool
rocksdb-perf-level = "disable"
[admin]
bind-address = "127.0.0.1:$admin_port"
disable-web-ui = true
[ingress]
bind-address = "127.0.0.1:$port"
[worker]
max-command-batch-size = ${BATCH:-256}
[worker.storage]
rocksdb-disable-statistics = true
[networking]
disable-compression = true
[log-server]
rocksdb-disable-wal-compression = true
rocksdb-disable-statistics = true
rocksdb-disable-wal-fsync = $(by_mode false true)
TOML
  serve "$cache/restate-${RESTATE:-1.7.12}"/node_modules/@restatedev/restate-server-linux-*/bin/restate-server --no-logo -c "$dir/restate.toml"
}

start_temporal() {
  local args=() setting
  [[ $mode == memory ]] || args=(--db-filename "$dir/temporal.db"
    --sqlite-pragma journal_mode=WAL --sqlite-pragma "synchronous=$(by_mode FULL OFF)")
  for setting in frontend.enableServerVersionCheck=false \
    system.enableEagerWorkflowStart=true system.enableActivityEagerExecution=true \
    matching.numTaskqueue{Read,Write}Partitions=1 \
    history.transferProcessorMaxPollRPS=10000 \
    {frontend,history,matching}.{rps,persistenceMaxQPS}=100000 frontend.namespaceRPS=100000; do
    args+=(--dynamic-config-value "$setting")
  done
  serve env TEMPORAL_VERSION_CHECK_DISABLED=1 GOGC=400 "$cache/conda/bin/temporal" server start-dev \
    --ip 127.0.0.1 --port "$port" --headless --log-level error --disable-config-file --disable-config-env "${args[@]}"
}

start_dbos() {
  local bin as=(env -C "$dir")
  bin=$(pg_config --bindir)
  if ((EUID == 0)); then
    chown postgres "$dir"
    as+=(setpriv --reuid postgres --regid postgres --clear-groups)
  fi
  "${as[@]}" "$bin/initdb" -D "$dir/pg" -U peers -A trust -E UTF8 --no-locale --no-sync >/dev/null
  stop_signal=QUIT # the postmaster passes this one on to its children
  serve "${as[@]}" "$bin/postgres" -D "$dir/pg" -p "$port" -c listen_addresses=127.0.0.1 \
    -c unix_socket_directories= -c shared_buffers=256MB -c max_wal_size=4GB -c max_connections=300 \
    -c "synchronous_commit=$mode"
}

start_goworkflows() {
  [[ $variant == redis ]] || return 0
  serve "$cache/conda/bin/redis-server" --bind 127.0.0.1 --port "$port" --dir "$dir" --save "" \
    --appendonly yes --appendfsync "$(by_mode always no)" --auto-aof-rewrite-percentage 0
}

start_langgraph() { # no server: put the script where Node finds its packages
  cp "$here/langgraph.mjs" "$dir"
  ln -s "$cache/langgraph/node_modules" "$dir"
}
