#!/bin/sh
# under-load INTERVAL SECONDS READY COMMAND...: runs a profiler in bench/fleet.py's guest, beside three
# jobs. Prints its counters after a warm-up and SECONDS later, and then what it sent.
export LD_LIBRARY_PATH=/programs PYTHONHOME=/programs
interval=$1 seconds=$2 ready=$3
shift 3
ip link set lo up
mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null
mount -t cgroup2 cgroup2 /sys/fs/cgroup 2>/dev/null
echo 1 >/proc/sys/kernel/bpf_stats_enabled

sum() {
    awk "/$1/ { total += \$$2 } END { printf \"%.0f \", total }"
}

# Unix time, nanoseconds of CPU, those in BPF programs, bytes sent, peak KB, and bytes of BPF maps.
print_counters() {
    printf '%s ' "$(python3 -S -c 'import time; print(time.time())')"
    cat /proc/"$profiler"/task/*/schedstat | sum . 1
    cat /proc/"$profiler"/fdinfo/* | sum ^run_time_ns 2
    sum lo: 2 </proc/net/dev
    sum ^VmHWM 2 </proc/"$profiler"/status
    grep -l ^map_type /proc/"$profiler"/fdinfo/* | xargs cat | sum ^memlock 2
    echo
}

otel-collector --feature-gates=service.profilesSupport --config=file:/programs/collector.yaml &
collector=$!
until netstat -ltn | grep -q :4318; do sleep 1; done
touch log
"$@" >log 2>&1 &
profiler=$!
until grep -q "$ready" log; do
    sleep 1
    kill -0 $profiler || { cat log >&2 && exit 1; }
done

head -c 60000 /programs/python3 >small
/programs/xz -9 -T1 -c --lzma2=dict=1M </programs/ebpf-profiler >/dev/null &
jobs=$!
python3 -S -c 'f = lambda n: n if n < 2 else f(n - 1) + f(n - 2)
while True: sorted(map(str, range(f(18))))' &
jobs="$jobs $!"
while :; do /programs/brief -c <small >/dev/null; done &
jobs="$jobs $!"

sleep $((2 * interval))
print_counters
sleep "$seconds"
print_counters
# shellcheck disable=SC2086
kill -9 $jobs
sleep $((2 * interval))
cat collected.json
cat log >&2
kill -9 $profiler $collector
wait
