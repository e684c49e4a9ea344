# What the applications' demo.sh scripts share. A demo keeps its files in $work, and leaves no process or file behind.
set -eu
work=$(mktemp -d) pids=
export PYTHONDONTWRITEBYTECODE=1
unset NATS_URL NATS_CONTEXT

finish() {
	for pid in $pids; do
		kill "$pid" || :
		wait "$pid" || :
	done 2>/dev/null
	rm -rf "$work"
}
trap finish EXIT
trap 'exit 130' INT TERM HUP

# start NAME COMMAND... runs a server in the background, and returns once it has printed "ready".
start() {
	log=$work/$1.log
	shift
	: >"$log"
	"$@" >>"$log" 2>&1 &
	pids="$! $pids"
	until grep -qw ready "$log"; do
		kill -0 $! 2>/dev/null || { cat "$log" >&2 && exit 1; }
		sleep 0.1
	done
}

# address NAME SCHEME prints the first such URL in a server's log.
address() {
	grep -o "$2://[^ \"]*" "$work/$1.log" | head -n 1
}

# say TEXT begins a part of the demo.
say() {
	printf '\n# %s\n' "$1"
}

# show COMMAND... prints a command, and runs it.
show() {
	printf '$ %s\n' "$*"
	"$@"
}
