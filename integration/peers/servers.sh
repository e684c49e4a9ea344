# Sourced by run.sh. Each function starts one peer's server, on loopback only and
# with telemetry off. The data is thrown away, so nothing shuts down gracefully.
stop_signal=KILL

serve() {
  "$@" >"$dir/server.log" 2>&1 &
  pid=$!
}

# by_mode ON OFF prints the setting for the fsync mode in force.
by_mode() { if [[ $mode == on ]]; then echo "$1"; else echo "$2"; fi; }

start_stagebell() {
  serve env -u GOGC "$cache/bin/stagebell" serve "$here/stagebell.yaml" --listen "127.0.0.1:$port" --data "$dir/data"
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
  serve "$cache"/restate/node_modules/@restatedev/restate-server-linux-*/bin/restate-server --no-logo -c "$dir/restate.toml"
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
