# shellcheck shell=bash
# Where the server programs are looked for, and how the scripts report.

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

# PostgreSQL cannot run as root, and no other user can read root's home.
if ((EUID == 0)); then
    conda_prefix=/var/cache/ackord/servers
else
    conda_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/ackord/servers
fi

# Not done on sourcing: a directory of servers may also hold a perl or an openssl that cargo should not see.
find_servers() {
    local dir
    PATH=${ACKORD_SERVER_PATH:+$ACKORD_SERVER_PATH:}$PATH:/usr/sbin
    for dir in /usr/lib/postgresql/*/bin "$conda_prefix/bin"; do
        PATH+=:$dir
    done
    # Debian's /usr/sbin/rabbitmq-server is a wrapper that insists on the system's user and directories.
    if [[ $(command -v rabbitmq-server) =~ ^(/usr)?/sbin/ && -x /usr/lib/rabbitmq/bin/rabbitmq-server ]]; then
        PATH=/usr/lib/rabbitmq/bin:$PATH
    fi
}
