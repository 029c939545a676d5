#!/bin/sh
# uplink, which UPLINK names, between real MQTT brokers.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/../weirctl/harness.sh"
# shellcheck source=tests/uplink/mosquitto.sh
. "$here/mosquitto.sh"

needs mosquitto mosquitto_pub mosquitto_sub mosquitto_passwd

# bridge ARGUMENT... starts it on the store s, and waits for its subscriptions.
bridge() {
    start bridge "${UPLINK:?}" s "$@"
    eventually grep -qs subscribed bridge.err
}

accepted() {
    weirctl stat s --json | grep -o '"accepted":[0-9]*' | field accepted | head -n 1
}

has_accepted() {
    [ "$(accepted)" -ge "$1" ]
}

# Mosquitto 2.0.11 sends far beyond the Receive Maximum, and is slow to read the acknowledgements.
# Were it never to catch up, each kill would bring nearly all again. It holds its own figures too.
has_near_caught_up() {
    # shellcheck disable=SC2016
    [ "$(mosquitto_sub -h 127.0.0.1 -p "$near" -t '$SYS/broker/store/messages/count' -C 1)" -lt 100 ]
}

has_lines() {
    [ "$(wc -l <"$1")" -ge "$2" ]
}

has_no_lag() {
    weirctl group s list --json >groups && grep -q lag_messages groups &&
        ! grep -q '"lag_messages":[1-9]' groups
}

heap_kib() {
    awk '$1 == "RssAnon:" { print $2 }' "/proc/$(cat bridge.pid)/status"
}

# Each topic's numbers must go up by one, apart from repeats. Prints how many there are, and repeats.
count_in_order() {
    awk '$2 + 0 > last[$1] + 1 { print "after " last[$1] ": " $0; exit }
        $2 + 0 > last[$1] + 0 { last[$1]++; count++ }
        END { print count + 0, NR - count }' reader.out
}

has_arrived() {
    has_lines reader.out "$1" && count_in_order >counts && { ! grep after counts || exit 1; } &&
        [ "$(cut -d ' ' -f 1 counts)" -eq "$1" ]
}

# Ten rounds with a kill in each. The far broker is down from the third to the seventh.
run_rounds() {
    for round in 1 2 3 4 5 6 7 8 9 10; do
        [ "$round" -ne 3 ] || finish far TERM 0
        [ "$round" -ne 8 ] || restart_broker far
        earlier=$(accepted)
        for device in 0 1 2 3 4 5 6 7 8 9; do
            start "device$device" send_numbers "$near" "alarms/$device" \
                $(((round - 1) * each + 1)) $((round * each))
        done
        eventually has_accepted $((earlier + 2 * each))
        heap_kib >>heaps
        finish bridge KILL 137
        bridge "$@"
        for device in 0 1 2 3 4 5 6 7 8 9; do
            finish "device$device" 0 0
        done
        eventually has_near_caught_up
    done
}

# store_and_forward VERSION COUNT
store_and_forward() {
    each=$(($2 / 100))
    broker near 'sys_interval 1'
    near=$port
    broker far
    make_session "$port" reader 'site/#'
    start reader mosquitto_sub -h 127.0.0.1 -p "$port" -c -i reader -q 1 -t 'site/#' -v
    weirctl create s alarms --partitions 2
    set -- alarms --from-mqtt "127.0.0.1:$near" --subscribe 'alarms/#' --mqtt "127.0.0.1:$port" \
        --mqtt-prefix site/ --mqtt-version "$1" --retry-max 500ms
    bridge "$@"
    run_rounds "$@"
    for part in 1 2 3 4 5 6 7 8 9 10; do
        eventually has_lines reader.out $((part * each * 10))
    done
    eventually has_arrived $((each * 100))
    heap_kib >>heaps
    finish bridge TERM 0
    echo "arrived and repeated: $(cat counts); the heap in KiB: $(paste -s -d ' ' heaps)"
    [ "$(sort -n heaps | tail -n 1)" -lt 16384 ] || fail 'the heap has grown'
    exits 0 verify s
}

test_all_arrive_in_order_through_kills_and_an_outage() {
    store_and_forward 5 "$([ "${WEIR_LONG:-}" = 1 ] && echo 1000000 || echo 30000)"
}

test_so_they_do_with_the_older_version() {
    store_and_forward 3.1.1 "$([ "${WEIR_LONG:-}" = 1 ] && echo 100000 || echo 5000)"
}

test_properties_cross_the_bridge_and_repeats_do_not() {
    broker both
    set -- -h 127.0.0.1 -p "$port" -V 5 -q 1
    make_session "$port" reader 'site/#'
    weirctl create s alarms --dedup 100
    bridge alarms --from-mqtt "localhost:$port" --subscribe 'pump/#' --id-property serial \
        --mqtt "localhost:$port" --mqtt-prefix site/ --client-id gateway
    for serial in a a b; do
        mosquitto_pub "$@" -t 'pump/ü' -m "hot $serial" -D publish user-property serial "$serial" \
            -D publish content-type text/plain -D publish message-expiry-interval 1000 -r
    done
    mosquitto_sub "$@" -c -i reader -t 'site/#' -C 2 -F '%t %p %C %E %P' >out
    [ "$(grep -cE '^site/pump/ü hot (a|b) text/plain (1000|9..) weir.id:.{32} .*serial:\1$' out)" = 2 ] ||
        fail "$(cat out)"
    has out 'hot b'
    same "$(mosquitto_sub "$@" -t 'site/#' -C 1 -F '%r %p')" '1 hot b'
    finish bridge TERM 0
    has bridge.err '3 received, 0 too large'
}

test_source_feeds_a_program_by_priority_at_either_qos() {
    broker near
    weirctl create s alarms
    weirctl create s critical --priority 1
    for qos in 0 1; do
        # shellcheck disable=SC2016
        bridge alarms critical --from-mqtt "127.0.0.1:$port" --subscribe 'hall/#' --qos "$qos" \
            --route 'critical=hall/+/fire' -K ' ' -- sh -c 'sed "s/^/$0 /"' '{topic}'
        mosquitto_pub -h 127.0.0.1 -p "$port" -q 1 -t hall/1/fire -m now
        mosquitto_pub -h 127.0.0.1 -p "$port" -q 1 -t hall/1/fan -m slow
        eventually has_lines bridge.out 2
        # A program that ends after the signal does not count, and would be run again.
        eventually has_no_lag
        finish bridge TERM 0
        same "$(sort bridge.out | paste -s -d ,)" 'alarms hall/1/fan slow,critical hall/1/fire now'
    done
}

test_password_is_checked_and_what_is_denied_is_dead_lettered() {
    mosquitto_passwd -c -b passwords gateway 'se cret'
    printf 'user gateway\ntopic readwrite open/#\n' >rules
    broker far 'allow_anonymous false' "password_file $PWD/passwords" "acl_file $PWD/rules"
    weirctl create s alarms
    weirctl create s dead
    printf 'shut/1:no\nopen/1:yes\n' | weirctl produce s alarms -K :
    set -- s alarms --mqtt "127.0.0.1:$port" --dead-letter dead
    ! MQTT_USER=gateway MQTT_PASSWORD=wrong "$UPLINK" "$@" --give-up 500ms --grace 1ms 2>err ||
        fail 'it got in'
    has err 'refused the connection: not authorized'
    MQTT_USER=gateway MQTT_PASSWORD='se cret' "$UPLINK" "$@" 2>err
    has err '1 forwarded, 0 retries, 1 dead-lettered'
    exits 0 consume s dead --json
    has out 'not authorized (0x87)'
}

test_message_over_the_limit_of_the_broker_is_dead_lettered() {
    broker far 'max_packet_size 1000'
    weirctl create s alarms
    weirctl create s dead
    printf 'a:1\nb:%02000d\nb:2\n' 0 | weirctl produce s alarms -K :
    for version in 5 3.1.1; do
        for qos in 0 1; do
            "$UPLINK" s alarms --mqtt "127.0.0.1:$port" --dead-letter dead --group "$version-$qos" \
                --mqtt-version "$version" --qos "$qos" 2>err
            has err '2 forwarded'
            has err '1 dead-lettered'
        done
    done
}

test_broker_that_hangs_up_on_all_costs_no_message() {
    broker far 'max_qos 0'
    weirctl create s alarms
    weirctl create s dead
    printf 'a:1\nb:2\n' | weirctl produce s alarms -K :
    ! "$UPLINK" s alarms --mqtt "127.0.0.1:$port" --dead-letter dead --mqtt-version 3.1.1 \
        --retry-max 10ms --give-up 1s --grace 1ms 2>err || fail 'they got through'
    has err '0 dead-lettered, 0 lost, 2 left'
}

test_recipes_of_the_manual_run() {
    (needs stunnel4 openssl) || return 0
    script='s/^cd .*//; s/^PATH=.*//'
    for written in 18831 18832 18833 18834; do
        next_port
        script="$script; s/$written/$port/g"
    done
    awk '/^```/ { inside = $0 == "```sh"; next } inside' "$here/../../docs/mqtt.md" |
        sed "$script" | sed 's/^sleep 1$/sleep 2/' >page.sh
    # In a group of processes of its own, so that a failure leaves no server behind.
    start page setsid env PATH="$(dirname "$WEIRCTL"):$(dirname "$UPLINK"):$PATH" sh -e page.sh
    group=$(cat page.pid)
    (eventually grep -q 'cool' page.out) || :
    kill -- "-$group" 2>/dev/null || :
    [ "$(paste -s -d , page.out)" = 'site-7/alarms/pump-1 hot,alarms/pump-1 cool' ] ||
        fail "$(cat page.out page.err)"
}

run_tests "$@"
