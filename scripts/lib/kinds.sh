# shellcheck shell=bash disable=SC2154
# How each kind of server is run, for scripts/server, which sets $dir, $port, $tls and $peer.
#
#   KIND_configure   once: writes $dir/server.conf and $dir/url
#   KIND_run         starts it, and waits until it serves
#   KIND_ctl         runs its control program

# PostgreSQL and PgBouncer refuse to run as root.
unprivileged=()
if ((EUID == 0)); then unprivileged=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups); fi
hand_over() { if ((EUID == 0)); then chown -R nobody "$@"; fi; }

# Puts a program's own directory first, so that its companions come from the same installation.
prefer() {
    local program
    program=$(command -v "$1") || die "$1 is not installed: run scripts/test"
    PATH=${program%/*}:$PATH
}

# Nodes of one cluster share the first node's cookie and port mapper.
rabbitmq_environment() {
    prefer rabbitmq-server
    ERL_EPMD_PORT=$(port "$dir/cluster/epmd.port")
    RABBITMQ_DIST_PORT=$(port "$dir/dist.port")
    export ERL_EPMD_PORT RABBITMQ_DIST_PORT ERL_EPMD_ADDRESS=127.0.0.1 HOME=$dir/cluster LC_ALL=C.UTF-8 \
        RABBITMQ_NODENAME=rabbit$port@localhost RABBITMQ_CONFIG_FILE=$dir/server.conf \
        RABBITMQ_CONF_ENV_FILE=$dir/env.conf RABBITMQ_ADVANCED_CONFIG_FILE=$dir/advanced.config \
        RABBITMQ_MNESIA_BASE=$dir/data RABBITMQ_LOG_BASE=$dir RABBITMQ_LOGS=- \
        RABBITMQ_ENABLED_PLUGINS_FILE=$dir/plugins RABBITMQ_PID_FILE=$dir/beam.pid
    # Busy-waiting schedulers would take the cores from the tests.
    export ERL_FLAGS='+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false'
    export RABBITMQ_CTL_ERL_ARGS='-kernel inet_dist_use_interface {127,0,0,1}'
}

rabbitmq_configure() {
    if [[ $peer ]]; then
        ln -s "$peer/cluster" "$dir/cluster"
    else
        mkdir "$dir/cluster"
        (umask 077 && echo "cookie$SRANDOM$SRANDOM$SRANDOM" >"$dir/cluster/.erlang.cookie")
    fi
    echo "amqp://guest:guest@127.0.0.1:$port/%2f" >"$dir/url"
    echo "[${tls:+rabbitmq_auth_mechanism_ssl}]." >"$dir/plugins"
    cat >"$dir/server.conf" <<END
listeners.tcp.1 = 127.0.0.1:$port
distribution.listener.interface = 127.0.0.1
END
    [[ $tls ]] || return 0
    echo "amqps://guest:guest@localhost:$(port "$dir/tls.port")/%2f" >"$dir/tls-url"
    cat >>"$dir/server.conf" <<END
listeners.ssl.1 = 127.0.0.1:$(port "$dir/tls.port")
ssl_options.cacertfile = $tls/ca.pem
ssl_options.certfile = $tls/server.pem
ssl_options.keyfile = $tls/server.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = false
ssl_cert_login_from = common_name
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = EXTERNAL
END
}

rabbitmq_run() {
    rabbitmq_environment
    running "$dir/cluster/epmd.pid" >/dev/null || launch "$dir/cluster/epmd.pid" "$dir/cluster/epmd.log" epmd
    serve 'Server startup complete' rabbitmq-server
    [[ $peer ]] || return 0
    {
        rabbitmqctl stop_app
        rabbitmqctl join_cluster "rabbit$(<"$peer/port")@localhost"
        rabbitmqctl start_app
    } >&2
}

rabbitmq_ctl() {
    rabbitmq_environment
    rabbitmqctl "$@"
}

postgres_configure() {
    prefer postgres
    echo "postgres://ackord:ackord@127.0.0.1:$port/postgres" >"$dir/url"
    echo ackord >"$dir/password"
    mkdir "$dir/data"
    hand_over "$dir/data" "$dir/password"
    "${unprivileged[@]}" initdb --pgdata "$dir/data" --username ackord --pwfile "$dir/password" \
        --auth scram-sha-256 --encoding UTF8 --locale C --no-sync >/dev/null
    # SCRAM takes long in an unoptimised test binary, so only TLS connections use it.
    cat >"$dir/data/pg_hba.conf" <<END
hostssl all all 127.0.0.1/32 scram-sha-256
hostnossl all all 127.0.0.1/32 password
END
    echo "include '$dir/server.conf'" >>"$dir/data/postgresql.conf"
    cat >"$dir/server.conf" <<END
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
max_connections = 400
fsync = on
END
    [[ $tls ]] || return 0
    install -m 600 "$tls/server.pem" "$tls/server.key" "$tls/ca.pem" "$dir/data"
    hand_over "$dir/data"
    cat >>"$dir/server.conf" <<END
ssl = on
ssl_cert_file = 'server.pem'
ssl_key_file = 'server.key'
ssl_ca_file = 'ca.pem'
END
}

postgres_run() {
    prefer postgres
    # A killed server that nobody has reaped yet still looks alive to its successor.
    rm -f "$dir/data/postmaster.pid"
    serve 'ready to accept .*connections' "${unprivileged[@]}" postgres -D "$dir/data"
}

postgres_ctl() {
    prefer postgres
    psql --no-psqlrc --quiet --tuples-only --no-align --set ON_ERROR_STOP=1 --dbname "$(<"$dir/url")?sslmode=disable" "$@"
}

# The peer is the port of a PostgreSQL server.
pgbouncer_configure() {
    echo "postgres://ackord:ackord@127.0.0.1:$port/postgres" >"$dir/url"
    echo '"ackord" "ackord"' >"$dir/users"
    cat >"$dir/server.conf" <<END
[databases]
* = host=127.0.0.1 port=$peer
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = plain
auth_file = $dir/users
admin_users = ackord
pool_mode = transaction
max_client_conn = 400
ignore_startup_parameters = extra_float_digits
END
}

pgbouncer_run() { serve 'process up' "${unprivileged[@]}" pgbouncer "$dir/server.conf"; }
pgbouncer_ctl() { postgres_ctl --dbname "postgres://ackord:ackord@127.0.0.1:$port/pgbouncer" "$@"; }

redis_configure() {
    echo "redis://127.0.0.1:$port" >"$dir/url"
    cat >"$dir/server.conf" <<END
bind 127.0.0.1
port $port
dir "$dir"
save ""
appendonly yes
appendfsync always
maxmemory-policy noeviction
END
    [[ $tls ]] || return 0
    echo "rediss://localhost:$(port "$dir/tls.port")" >"$dir/tls-url"
    cat >>"$dir/server.conf" <<END
tls-port $(port "$dir/tls.port")
tls-cert-file "$tls/server.pem"
tls-key-file "$tls/server.key"
tls-ca-cert-file "$tls/ca.pem"
tls-auth-clients optional
END
}

redis_run() { serve 'Ready to accept connections' redis-server "$dir/server.conf"; }

redis_ctl() {
    prefer redis-server
    redis-cli -h 127.0.0.1 -p "$port" "$@"
}

# NATS has one port for clients, so a server with TLS takes nothing else.
nats_configure() {
    echo "nats://ackord:ackord@127.0.0.1:$port" >"$dir/url"
    cat >"$dir/server.conf" <<END
listen: "127.0.0.1:$port"
jetstream { store_dir: "$dir/data" }
authorization { user: ackord, password: ackord }
END
    [[ -z $peer ]] || cat >>"$dir/server.conf" <<END
server_name: nats$port
cluster {
  name: test
  listen: "127.0.0.1:$(port "$dir/route.port")"
  routes: ["nats://127.0.0.1:$(port "$peer/route.port")"]
}
END
    [[ $tls ]] || return 0
    echo "tls://ackord:ackord@localhost:$port" >"$dir/tls-url"
    echo "tls { cert_file: \"$tls/server.pem\", key_file: \"$tls/server.key\" }" >>"$dir/server.conf"
}

nats_run() { serve 'Server is ready' nats-server --config "$dir/server.conf"; }
nats_ctl() { die "NATS has no control program: use a client"; }
