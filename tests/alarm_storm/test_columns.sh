#!/bin/sh
# Usage: test_columns.sh ALARM_STORM
# Replays tables that have their own names for their columns.
. "$(dirname "$0")/harness.sh"

# table LINE...
table() {
    printf '%s\n' "$@" >table.csv
}

# reads COLUMNS ALARMS DEVICES
reads() {
    rehearse --trace table.csv --columns "$1"
    all_arrived "$2"
    holds "$(figure devices) == $3"
}

# refuses COLUMNS TEXT
refuses() {
    exits 1 --trace table.csv --columns "$1"
    has err "$2"
}

# misused COLUMNS TEXT
misused() {
    exits 2 --trace table.csv --columns "$1"
    has err "$2"
}

# In order of time, a/1 comes at 0, its repeats at 1 and 2 as one summary, and again at 900.
each_column_plays_its_part_whatever_the_order_of_the_rows() {
    table When,Site,Code,Until 900,a,1, 2,a,1,3 3,b,1,4 0,a,1,5 2,a,2,6 1,a,1,7 4,a,3,8
    rehearse --trace table.csv --columns end=Until,start=When,kind=Code,device=Site \
        --critical 0 --fold 5m
    holds "$(figure devices) == 2"
    holds "$(figure delivered analysis) == 6 && $(figure folded analysis) == 1"
}

names_may_hold_blanks_commas_quotes_and_line_ends() {
    printf '\357\273\277"Alarm, ""type""";5" rack=A;"Raised\r\nAt"\r\nx;a;1\r\nx;b;2\r\n' >table.csv
    reads 'kind="Alarm, ""type""" , device = 5" rack=A,start=raised at' 2 2
    printf 'Alarm\302\240Name,Site,At\nx,a,1\n' >table.csv
    reads 'kind=Alarm Name,device=Site,start=At' 1 1
}

names_in_other_scripts_are_told_apart() {
    table 告警,网元,时间,备注 x,a,1, x,b,2, x,c,3,
    reads kind=告警,device=网元,start=时间 3 3
    refuses kind=告警,device=设备,start=时间 'no column 设备'
}

an_exact_name_wins_over_a_like_one() {
    table 'Unit #,Unit,,#,At' 1,a,,x,1 2,a,,x,2
    reads 'kind=#,device=Unit,start=At' 2 1
    reads 'kind=#,device=Unit #,start=At' 2 2
    refuses 'kind=#,device=unit,start=At' 'has the column unit twice'
    refuses 'kind=%,device=Unit,start=At' 'no column %'
}

one_column_serves_twice_only_under_one_name() {
    tag=$(printf '%0100d' 0)
    table Tag,At "a$tag,1" "b$tag,2" "a$tag,3"
    reads kind=Tag,device=Tag,start=At 3 2
    refuses 'kind=Tag,device=Tag #,start=At' 'another name fits the same column as Tag #'
}

the_end_is_read_only_if_it_is_named() {
    table Code,Site,At,end_timestamp x,a,1,active
    reads kind=Code,device=Site,start=At 1 1
    refuses kind=Code,device=Site,start=At,end=Cleared 'no column Cleared'
    refuses kind=Code,device=Site,start=At,end=end_timestamp 'end_timestamp "active" is not a time'
}

a_bad_cell_is_called_by_its_given_name() {
    table Code,Site,At x,,1
    refuses kind=Code,device=Site,start=At 'line 2: Site "" is empty'
}

an_unknown_header_is_listed_with_the_option() {
    table 'Alarms, north, all sites, March, by hand' '' ';Code;"5"" rack";At' '0;x;a, b, c, d;1,5'
    exits 1 --trace table.csv
    has err 'line 3: no header'
    has err 'The columns here are "", "Code", "5"" rack", "At".'
    has err '--columns kind=NAME,device=NAME,start=NAME[,end=NAME]'
    reads 'kind="Code",device="5"" rack",start="At"' 1 1
}

a_header_is_listed_with_no_alarms_or_a_footer_below_it() {
    table 'Code;Site;At'
    exits 1 --trace table.csv
    has err 'The columns here are "Code", "Site", "At".'
    table 'Code;Site;At' 'x;a;1' 'Printed for north, south, east, west'
    exits 1 --trace table.csv
    has err 'The columns here are "Code", "Site", "At".'
}

a_header_that_lacks_one_column_is_listed_too() {
    table alarm_id,Site,start_timestamp x,a,1
    exits 1 --trace table.csv
    has err 'no column device_id. The columns here are "alarm_id", "Site", "start_timestamp".'
    has err --columns
}

the_list_is_safe_for_a_terminal() {
    printf '\033[2JCode,Ger\344t,"A\nt"\nx,a,1\n' >table.csv
    refuses kind=Code,device=Gerät,start=At '"\x1b[2JCode", "Ger\xe4t", "A\x0at"'
    has err 'They are not UTF-8'
    holds "$(wc -l <err) == 1"
}

a_long_list_is_cut_and_still_names_the_option() {
    table "$(printf 'x%0200d,' 0)$(seq -f column%g -s , 999)" "$(seq -s , 1000)"
    exits 1 --trace table.csv
    has err '000...", "column1", "column2"'
    has err ' more. Name those to read with --columns kind=NAME,device=NAME,start=NAME[,end=NAME]'
    name=$(printf '%0120d' 0)
    table "$(seq -f "x$name%g" -s , 99)" "$(seq -s , 99)"
    refuses "kind=$name,device=$name,start=$name" 'start=NAME[,end=NAME]'
}

wrong_usage_names_its_cause() {
    misused '' '--columns takes kind=NAME'
    misused kind=a,device=b,begin=c 'not "begin=c"'
    misused 'kind=a, b,device=b,start=c' 'a NAME with a comma goes in double quotes'
    misused "$(printf '\033[2J')" 'not "\x1b[2J"'
    misused kind=a,start=c 'device= is missing'
    misused kind=a,kind=b 'kind= is given twice'
    misused kind=a,device=b,start=c,end= 'end= has no name'
    misused 'kind="a,device=b' 'kind= has a quote that is never closed'
    misused 'kind="a"b' 'kind= has text after its closing quote'
    misused "kind=$(printf '%0121d' 0)" 'kind= is over the limit of 120 bytes'
    exits 2 --columns kind=a,device=b,start=c
    has err 'needs --trace'
}

run_scenarios \
    each_column_plays_its_part_whatever_the_order_of_the_rows \
    names_may_hold_blanks_commas_quotes_and_line_ends \
    names_in_other_scripts_are_told_apart \
    an_exact_name_wins_over_a_like_one \
    one_column_serves_twice_only_under_one_name \
    the_end_is_read_only_if_it_is_named \
    a_bad_cell_is_called_by_its_given_name \
    an_unknown_header_is_listed_with_the_option \
    a_header_is_listed_with_no_alarms_or_a_footer_below_it \
    a_header_that_lacks_one_column_is_listed_too \
    the_list_is_safe_for_a_terminal \
    a_long_list_is_cut_and_still_names_the_option \
    wrong_usage_names_its_cause
