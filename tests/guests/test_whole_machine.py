"""The agent on a whole machine, which only a guest can offer."""

import pytest
from recordings import parse_folded

CONTAINER = "0123abcd" * 8
CGROUP = f"/sys/fs/cgroup/web.service/{CONTAINER}"


@pytest.mark.parametrize("options", ["--source bpf", "--source perf", "--source bpf --wall"])
def test_the_agent_labels_a_container_and_leaves_idle_time_out(guest, options):
    export = "unspool export --quiet -i kept -o -"
    of_container = f"{export} --unit web --container 0123"
    done = guest.run(
        f"mount -t cgroup2 none /sys/fs/cgroup; mkdir -p {CGROUP};"
        f" unspool agent {options} --max-cpu 1000 --interval 1 --dir kept 2>log & agent=$!;"
        " until grep -q writing log; do kill -0 $agent || exit; sleep 1; done;"
        f" SECONDS_IN_LEAF=999 sh -c 'echo $$ >{CGROUP}/cgroup.procs; exec large_stacks' &"
        f" until {of_container} | grep -q 'leaf '; do kill -0 $agent || exit; sleep 1; done;"
        f" kill $! $agent; wait $agent && cat log >&2 && {of_container} && echo && {export}"
    )
    labelled, everything = map(parse_folded, done.stdout.split("\n\n"))
    assert any(stack.endswith(";main;go_on;leaf") for stack in labelled), done.stderr
    assert any(stack.startswith("unspool;") for stack in everything)
    assert not any(stack.startswith("unspool;") for stack in labelled)
    assert not any(stack.startswith("swapper") for stack in everything)
