# shellcheck shell=sh
# Sourced after tests/weirctl/harness.sh: Mosquitto brokers on the loopback address.

PATH=$PATH:/usr/sbin

# needs PROGRAM...
needs() {
    for program; do
        command -v "$program" >/dev/null || skip "$program is not installed"
    done
}

# Sets `port` to one below those that the kernel hands out, so it stays free while a broker is down.
next_port() {
    port=$((${port:-$((10000 + $$ % 500 * 40))} + 1))
    ! cat /proc/net/tcp* | grep -q ":$(printf %04X "$port") " || next_port
}

is_listening() {
    grep -q ":$(printf %04X "$1") 00000000:0000 0A" /proc/net/tcp
}

# broker NAME [SETTING...] starts one as that job, and sets `port`. It keeps all that it is sent.
broker() {
    name=$1
    shift
    next_port
    printf '%s\n' "listener $port 127.0.0.1" "user $(id -un)" 'allow_anonymous true' \
        'max_queued_messages 10000000' 'persistence true' "persistence_location $PWD/" \
        "persistence_file $name.db" "$@" >"$name.conf"
    restart_broker "$name"
}

restart_broker() {
    start "$1" mosquitto -c "$1.conf"
    eventually is_listening "$(awk 'NR == 1 { print $2 }' "$1.conf")"
}

# make_session PORT ID FILTER
make_session() {
    mosquitto_sub -h 127.0.0.1 -p "$1" -c -i "$2" -q 1 -t "$3" -E
}

# send_numbers PORT TOPIC FIRST LAST, at most 65,535, after which mosquitto_pub loses count.
send_numbers() {
    numbers "$3" "$4" | mosquitto_pub -h 127.0.0.1 -p "$1" -q 1 -t "$2" -l
}
