# shellcheck shell=bash
# Background processes and their ports. A process is known by a file that holds its id and its
# start time, so that an id which the system has since given to another program is never signalled.

# Prints when a process started. Fails if it is gone or a zombie.
started_at() {
    local stat fields
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
    read -ra fields <<<"${stat##*) }"
    [[ ${fields[0]} != Z ]] && echo "${fields[19]}"
}

# running PIDFILE: prints the id of that process, if it is still alive.
running() {
    local pid since
    [[ -f $1 ]] && read -r pid since <"$1" && [[ -n $since && $(started_at "$pid") == "$since" ]] && echo "$pid"
}

# launch PIDFILE LOG COMMAND...: starts it in its own session, out of reach of Ctrl-C.
launch() {
    setsid "${@:3}" </dev/null >>"$2" 2>&1 &
    echo "$! $(started_at $!)" >"$1"
}

# Prints a process and its descendants, freezing each so that it starts no more.
freeze_tree() {
    local child
    kill -STOP "$1" 2>/dev/null || return 0
    echo "$1"
    for child in $(pgrep -P "$1"); do freeze_tree "$child"; done
}

# await_exit SECONDS PID...
await_exit() {
    local deadline=$((SECONDS + $1)) pid
    for pid in "${@:2}"; do
        while started_at "$pid" >/dev/null; do
            ((SECONDS < deadline)) || return 1
            sleep 0.02
        done
    done
}

# kill_tree PIDFILE: SIGKILL for that process and its descendants.
kill_tree() {
    local pid pids
    pid=$(running "$1") || return 0
    mapfile -t pids < <(freeze_tree "$pid")
    kill -KILL "${pids[@]}" 2>/dev/null || true
    await_exit 30 "${pids[@]}"
}

port_in_use() { grep -qs "^ *[0-9]*: [0-9A-F]*:$(printf %04X "$1") " /proc/net/tcp /proc/net/tcp6; }

# port FILE: prints the port kept in FILE, choosing one at first use. It lies below the range of
# outgoing connections, and a link reserves it while FILE exists, so a stopped server gets it back.
port() {
    local claims=${TMPDIR:-/tmp}/ackord-ports-$EUID candidate
    mkdir -p "$claims"
    while [[ ! -s $1 ]]; do
        : >"$1"
        candidate=$((10000 + SRANDOM % 22000))
        [[ -e $claims/$candidate ]] || rm -f "$claims/$candidate"
        if ! port_in_use "$candidate" && ln -s "$1" "$claims/$candidate" 2>/dev/null; then
            echo "$candidate" >"$1"
        fi
    done
    cat "$1"
}
