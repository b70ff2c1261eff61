"""The options of unspool record that choose what is sampled, when, and by which clock."""

import os
import time

import pytest
from live_targets import (
    IN_USER_CODE,
    PERF_EVENTS,
    as_user,
    comes_and_goes,
    counts_by,
    need_root,
    own_cgroup,
    public_folder,
    record_to_its_end,
    two_cpus,
    waiting,
)
from recordings import (
    BUSY_FRAMES,
    ROOT_FRAMES,
    names,
    need_kernel_samples,
    parse,
    perf_script,
    samples_of,
    script,
    sizes_of_rings,
    stacks_ending_in,
)
from support import UNSPOOL, compile_program, run, unspool

PLAIN = [*BUSY_FRAMES, "plain", *ROOT_FRAMES]


pytestmark = pytest.mark.usefixtures("in_own_folder")


def times():
    return [float(word[:-1]) for word in script("perf.data", "-F", "time").stdout.split()]


def test_one_thread_in_a_library_that_another_loads(tmp_path, source):
    with waiting(comes_and_goes(tmp_path), "pair") as process:
        tid = int(process.first_line)
        record_to_its_end(process, source, *IN_USER_CODE, "-t", tid)
    assert set(counts_by("tid")) == {tid}
    in_library = [s for s in samples_of("perf.data") if "/libm." in s.frames[0].module]
    assert len(in_library) > 30
    assert all(names(sample)[-3:-1] == ["work_in_library", "start_thread"] for sample in in_library)


def test_the_processes_of_a_user(source):
    uid = 3_000_000 + os.getpid()
    with public_folder() as folder:
        program = comes_and_goes(folder)
        with waiting(program, "later") as ours, waiting(*as_user(uid), program, "family") as master:
            options = [source, *IN_USER_CODE, "-u", uid]
            record_to_its_end(master, *options, after=ours)
        samples = samples_of("perf.data")
    workers = {pid for pid, count in counts_by("pid").items() if count > 25}
    assert len(workers) == 2 and set(counts_by("pid")) <= {master.pid, *workers}
    assert [stack[:2] for stack in stacks_ending_in(samples, "work")] == [["work", "main"]]


@pytest.mark.slow
def test_a_cgroup_that_a_process_joins_after_it_has_mapped_its_code(tmp_path, subject, source):
    joining = f"""
        {subject} plain 0.02
        mkfifo input output
        {comes_and_goes(tmp_path)} later <input >output &
        exec 3>input; read pid <output; echo $pid | tee $0/cgroup.procs; exec 3>&-; wait"""
    with own_cgroup() as (name, folder):
        options = [source, *IN_USER_CODE, "-N", "-a", "-G", name]
        done = unspool("record", *options, "sh", "-c", joining, folder)
    assert set(counts_by("pid")) == {int(done.stdout)}
    assert stacks_ending_in(samples_of("perf.data"), "work") == [["work", *ROOT_FRAMES]]


def test_one_processor_with_code_that_was_mapped_on_another(tmp_path, subject, source):
    mapping_cpu, sampled_cpu = two_cpus()
    script = f"""
        echo; read _
        {subject} plain 100 & until grep -q subject /proc/$!/comm && grep -q libc /proc/$!/maps
        do :; done
        taskset -pc {sampled_cpu} $! >/dev/null
        ticks() {{ cut -d' ' -f14 /proc/$!/stat; }}
        end=$(($(ticks) + 8)); while [ $(ticks) -lt $end ]; do sleep 0.02; done; kill $!"""
    with waiting("taskset", "-c", str(mapping_cpu), "sh", "-c", script) as shell:
        record_to_its_end(shell, source, *IN_USER_CODE, "-C", sampled_cpu, "-p", shell.pid)
    assert set(counts_by("cpu")) == {sampled_cpu}
    assert stacks_ending_in(samples_of("perf.data")) == [PLAIN]


def test_a_delay_keeps_the_mappings_and_names_from_before_it(subject, source):
    before = time.monotonic()
    unspool("record", source, *IN_USER_CODE, "-D", "80", subject, "plain", "0.3")
    samples = samples_of("perf.data")
    assert min(times()) >= before + 0.08
    assert stacks_ending_in(samples) == stacks_ending_in(parse(perf_script("perf.data"))) == [PLAIN]
    assert {sample.heading.split()[0] for sample in samples} == {"subject"}


def test_another_clock(subject, source):
    before = time.time()
    unspool("record", source, *IN_USER_CODE, "-k", "CLOCK_REALTIME", subject, "plain", "0.06")
    assert before < min(times()) < max(times()) < time.time()
    assert stacks_ending_in(samples_of("perf.data")) == [PLAIN]


def test_a_jitdump_is_not_ordered_by_another_clock(tmp_path):
    jit = compile_program(tmp_path, "buffering_jit.c")
    record = ["record", *IN_USER_CODE, "-k", "boottime", "-o"]
    for done in (
        unspool(*record, "out.folded", jit, "dump"),
        unspool(*record, "perf.data", jit, "dump"),
        script("perf.data"),
    ):
        assert done.stderr.count("its clock is not the recording's") == 1


def test_user_code_only(tmp_path, source):
    program = comes_and_goes(tmp_path)
    command = f"{program} later; head -c 200M /dev/zero >/dev/null"
    unspool("record", source, "--all-user", "sh", "-c", command, input="")
    modules = {frame.module for sample in samples_of("perf.data") for frame in sample.frames}
    assert str(program) in modules and "[kernel.kallsyms]" not in modules


@pytest.mark.parametrize("size", ["13", "50k", "65536B"])
def test_the_size_of_the_buffers(size):
    """The command looks at its parent's buffers, which have one more page for their header."""
    maps = unspool("record", PERF_EVENTS, "-m", size, "sh", "-c", "cat /proc/$PPID/maps").stdout
    page = os.sysconf("SC_PAGESIZE")
    expected = 16 * page if size.isdigit() else 65536
    assert set(sizes_of_rings(maps)) == {expected + page}


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-p 1 -t 1", 2, "give -p or -t, not both"),
        ("-G a -u 0", 2, "give -G or -u, not both"),
        ("--children", 2, "--children is only for -p"),
        ("-t 2147483000", 1, "there is no thread 2147483000"),
        ("-u no-such-user", 2, "there is no user 'no-such-user'"),
        ("-u 2999999", 1, "user 2999999 has no running process"),
        ("-G a,b", 2, "-G takes one cgroup"),
        ("-G no-such-cgroup", 1, "cgroup"),
        ("-C 1-0", 2, "'1-0' is not a list of processors"),
        ("-C 65000", 2, "processor 65000 is not online"),
        ("-m 1,2", 2, "-m takes a number of pages"),
        ("-m 99999999999G", 2, "at most 1 GB"),
        ("-D -1", 2, "-D takes a number"),
        ("-k sundial", 2, "the clock 'sundial' is none of"),
        ("--all-user -e cpu-clock:k", 2, "the modifier k contradicts --all-user"),
    ],
)
def test_a_mistake_is_found_before_the_command_runs(options, status, message):
    assert message in unspool("record", *options.split(), "touch", "ran", status=status).stderr
    assert os.listdir() == []


def test_the_processors_come_from_sysfs_with_its_gaps(subject, source):
    """sysconf() would give one processor here, and so only processor 0 would be sampled."""
    need_root()
    last = two_cpus()[1]
    only_last = f"""
        mount -t tmpfs none /sys/devices/system/cpu
        for list in present online possible; do echo {last} >/sys/devices/system/cpu/$list; done
        exec "$@" taskset -c {last} {subject} plain 0.06"""
    run(
        "unshare", "--mount", "sh", "-ec", only_last, "sh", UNSPOOL, "record", source, *IN_USER_CODE
    )
    assert stacks_ending_in(samples_of("perf.data")) == [PLAIN]


@pytest.mark.parametrize("own_proc", [["--mount-proc"], []])
def test_a_command_inside_a_pid_namespace(subject, source, own_proc):
    need_root()
    command = ["sh", "-c", f"echo $$; exec {subject} plain 0.06"]
    done = run(
        "unshare", "--pid", "--fork", *own_proc, UNSPOOL, "record", source, *IN_USER_CODE, *command
    )
    assert set(counts_by("pid")) == {int(done.stdout)}
    assert stacks_ending_in(samples_of("perf.data")) == [PLAIN]


def test_the_proc_of_another_pid_namespace_is_not_believed():
    need_root()
    done = run("unshare", "--pid", "--fork", UNSPOOL, "record", "-p", "1", "true", status=1)
    assert "/proc is not that of this pid namespace" in done.stderr


def test_a_process_outside_the_pid_namespace_is_not_taken_for_another(subject, source):
    inside = ["unshare", "--pid", "--fork", "--mount-proc", UNSPOOL, "record", source]
    with (
        own_cgroup() as (name, folder),
        waiting(*inside, *IN_USER_CODE, "-G", name, "sh", "-c", "echo; cat") as recorder,
    ):
        run("sh", "-c", f"echo $$ >{folder}/cgroup.procs; exec {subject} plain 0.06")
    assert recorder.returncode == 0
    if source != PERF_EVENTS:
        assert not counts_by("pid")
        return
    assert set(counts_by("pid")) == {0}
    samples = samples_of("perf.data")
    assert {sample.heading.split()[0] for sample in samples} == {"[outside]"}
    assert {name for sample in samples for name in names(sample)} <= {"[unknown]"}


@pytest.mark.parametrize("loading", ["early", "late"])
def test_bpf_programs_have_the_kernels_names_after_they_are_gone(tmp_path, source, loading):
    need_root()
    need_kernel_samples()
    with waiting(compile_program(tmp_path, "runs_bpf.c"), loading) as process:
        record_to_its_end(process, source, "-p", process.pid)
        listed = set(process.stdout.read().split())
    stacks = [[frame.name for frame in sample.frames] for sample in samples_of("perf.data")]
    inner = [stack for stack in stacks if stack[:1] and stack[0].endswith("_count_down_in_filter")]
    assert len(inner) > 30
    named = {name for stack in inner for name in stack if name.startswith("bpf_prog_")}
    assert {name for name in named if not name.startswith("bpf_prog_test_run")} == listed
