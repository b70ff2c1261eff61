"""`unspool top`, on a terminal that tmux emulates, and in a pipe."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from recordings import parse_folded
from support import PROGRAMS, UNSPOOL, compile_program, line_of, unspool
from terminals import shell_in_terminal, width_of
from waiting import wait_until

pytestmark = pytest.mark.usefixtures("in_own_folder")

# Every fault is a sample, and the window is never full, so the table is known exactly.
FAULTS = ["-e", "page-faults:u", "-c", "1", "--focus", "^(touch|work)$", "--call-graph=dwarf,2048"]
LIVE = ["top", "-d", "0.2", "--window", "200", *FAULTS]
KEYS = "q quit"


@pytest.fixture
def program(tmp_path):
    return compile_program(tmp_path, "known_shares.c", "gcc -O0 -g", name="shares")


@pytest.fixture
def terminal(tmp_path):
    with shell_in_terminal(tmp_path) as opened:
        yield opened


def start(terminal, *options, then="exec sleep 1000", before=""):
    """Gives the pids of top and of its command, once the table is whole."""
    terminal.start(
        *LIVE, *options, "sh", "-c", f"echo $PPID $$ >pids; ./shares; {then}", before=before
    )
    terminal.wait_for(lambda lines: has_touched(lines, 1))
    return map(int, Path("pids").read_text().split())


def has_touched(lines, runs):
    """A run also faults once or twice on its stack or its data."""
    found = re.search(r"(?m)^ *\S+% +(\d+) .* touch$", "\n".join(lines))
    return found and 95 * runs <= int(found[1]) <= 97 * runs


def names(lines):
    return [line.split()[-1] for line in lines[2:-2] if line]


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def status_of_last_command(terminal):
    terminal.wait_for(lambda lines: "".join(lines).endswith("ready>"))
    terminal.press("echo status=$?.", "Enter")
    return int(wait_until(lambda: re.search(r"status=(\d+)\.", "\n".join(terminal.lines())))[1])


@pytest.mark.slow
def test_sorting_filtering_grouping_and_callers(terminal, program, source):
    start(terminal, source)
    terminal.wait_for(lambda lines: names(lines)[:2] == ["touch", "work"])
    terminal.press("s")
    terminal.wait_for(lambda lines: "by total" in lines[0] and lines[1].split()[0] == "Total%")
    terminal.press("s")
    terminal.wait_for(
        lambda lines: "by name" in lines[0] and names(lines)[-2:] == ["touch", "work"]
    )
    terminal.press("s", "/", "D", "e", "s", "q", "BSpace", "Enter")
    terminal.wait_for(lambda lines: names(lines) == ["descend"] and "filter: Des" in lines[0])

    terminal.press("Enter")
    calls = ["descend", "work", "descend", "descend", "touch", "descend"]
    terminal.wait_for(lambda lines: sorted(names(lines)) == sorted(calls) and "caller" in lines[2])
    terminal.press("Enter")  # Its heaviest caller.
    terminal.wait_for(
        lambda lines: re.search(r"caller +shares +main\n.*total +shares +work", "\n".join(lines))
    )
    terminal.press("Left")
    terminal.wait_for(lambda lines: names(lines) == ["descend"])
    terminal.press("Left", "Down", "Enter")
    terminal.wait_for(lambda lines: re.search(r"total +shares +work", "\n".join(lines)))

    line = line_of(PROGRAMS / "known_shares.c", "leaf's line")
    for text in (f"known_shares.c:{line}", "Module\n", "TID  Thread\n", "Program\n"):
        terminal.press("g")
        terminal.wait_for(text)
    terminal.press("q")
    assert status_of_last_command(terminal) == 0


@pytest.mark.slow
def test_pausing_saving_and_forgetting(terminal, program, tmp_path):
    os.mkfifo("go")
    Path("out.folded").write_text("older")
    # Opened for writing too, the FIFO gives no end of file when the last line's writer closes late.
    loop = "while read x <>go; do ./shares; echo ran >>runs; done"
    start(terminal, "-o", "out.folded", then=loop)
    terminal.press("p")
    terminal.wait_for("PAUSED")
    Path("go").write_text("\n")
    wait_until(Path("runs").exists)
    terminal.press("w")
    assert has_touched(terminal.wait_for("wrote out-2.folded"), 1)
    assert Path("out.folded").read_text() == "older"
    stacks = parse_folded(Path("out-2.folded").read_text())
    assert sum(weight for stack, weight in stacks.items() if stack.endswith(";work")) in (5, 6)
    assert sum(weight for stack, weight in stacks.items() if stack.endswith(";touch")) in (
        95,
        96,
        97,
    )

    terminal.press("z")
    terminal.wait_for(lambda lines: "0 in 0 samples" in lines[0] and not names(lines))
    terminal.press("p")
    terminal.wait_for(lambda lines: "PAUSED" not in lines[0] and "over 0.0s" not in lines[0])
    Path("go").write_text("\n")
    terminal.wait_for(" touch\n")


def test_a_save_that_fails(terminal, program):
    start(terminal, "-o", "missing/out.html")
    terminal.press("w")
    assert KEYS in terminal.wait_for("cannot save missing/out.html: No such file")[-1]


@pytest.mark.slow
def test_it_follows_a_resize_and_shows_wide_names(terminal, program):
    program.rename("漢字é")
    Path("shares").symlink_to("漢字é")
    start(terminal)
    for columns, rows in ((40, 8), (3, 2), (120, 40)):
        terminal.tmux("resize-window", "-x", columns, "-y", rows)
        if rows > 2:
            lines = terminal.wait_for(
                lambda lines: KEYS in lines[-1] and names(lines)[:1] == ["touch"]
            )
            assert len(lines) == rows and max(map(width_of, lines)) <= columns
    terminal.wait_for(lambda lines: has_touched(lines, 1) and re.search(" 漢字é +touch$", lines[2]))


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("q", 0),
        ("C-c", 0),
        (signal.SIGTERM, 0),
        (signal.SIGHUP, 0),
        (signal.SIGUSR1, 128 + signal.SIGUSR1),
        (signal.SIGBUS, 128 + signal.SIGBUS),
        (signal.SIGRTMIN, 128 + signal.SIGRTMIN),
    ],
)
def test_any_exit_restores_the_terminal_and_ends_the_command(terminal, program, ending, status):
    before = terminal.state()
    top, command = start(terminal)
    assert terminal.state() != before
    terminal.press(ending) if isinstance(ending, str) else os.kill(top, ending)
    assert status_of_last_command(terminal) == status
    assert terminal.state() == before
    wait_until(lambda: state_of(command) == "Z")


@pytest.mark.slow
def test_a_command_that_will_not_end_is_killed_by_a_second_interruption(terminal, program):
    before = terminal.state()
    top, command = start(terminal, then="trap '' INT; touch deaf; exec sleep 1000")
    wait_until(Path("deaf").exists)
    terminal.press("C-c")
    wait_until(lambda: terminal.state() == before)
    os.kill(top, signal.SIGTERM)
    wait_until(lambda: state_of(command) == state_of(top) == "Z")


def test_ctrl_z_gives_the_terminal_back_until_fg(terminal, program):
    before = terminal.state()
    top, command = start(terminal, before="LINES=10")  # It is stale after any resizing.
    during = terminal.state()
    terminal.press("C-z")
    wait_until(lambda: state_of(top) == state_of(command) == "T")
    terminal.wait_for("Stopped")
    assert terminal.state() == before
    terminal.press("fg", "Enter")
    terminal.wait_for(lambda lines: has_touched(lines, 1) and KEYS in lines[-1])
    wait_until(lambda: terminal.state() == during and state_of(command) != "T")
    terminal.press("Down", "Enter")
    terminal.wait_for("callee")


@pytest.mark.slow
def test_the_commands_output_waits_for_the_end(terminal, program):
    os.mkfifo("go")
    noise = r"cat; seq 100000; printf '\033[2Jlast words\n' >&2; read x <go; exit 3"
    before = terminal.state()
    start(terminal, then=noise)
    lines = terminal.wait_for(lambda lines: lines[-2] == "?[2Jlast words" and KEYS in lines[-1])
    assert has_touched(lines, 1) and "99999" not in "".join(lines)
    Path("go").write_text("\n")
    assert status_of_last_command(terminal) == 3
    assert terminal.state() == before
    lines = terminal.lines()
    assert "last words" in lines and has_touched(lines, 1)


def test_failures_leave_the_terminal_as_it_was(terminal):
    before = terminal.state()
    terminal.start("top", "./missing")
    terminal.wait_for("./missing: No such file")
    assert (status_of_last_command(terminal), terminal.state()) == (127, before)


def test_a_terminal_that_cannot_be_drawn_on_gets_snapshots(terminal, program):
    start(terminal, before="TERM=unheard-of")
    assert terminal.value("alternate_on") == "0"
    assert "printing snapshots" in terminal.tmux("capture-pane", "-p", "-J", "-S", "-")


# ---- In a pipe ----


def test_a_pipe_gets_plain_snapshots_and_the_commands_status(program, source):
    done = unspool(
        *LIVE, source, "-o", "out.html", "sh", "-c", "./shares; echo hello; exit 5", status=5
    )
    assert done.stdout.endswith("\n\n") and done.stdout.replace("\n", "").isprintable()
    last = done.stdout.split("\n\n")[-2].splitlines()
    assert last[0].startswith("# page-faults:u: 10") and has_touched(last, 1)
    assert "hello\n" in done.stderr and "wrote out.html" in done.stderr
    assert "touch" in Path("out.html").read_text()


@pytest.mark.slow
def test_old_samples_leave_the_window_and_a_closed_pipe_ends_it(program):
    command = [
        UNSPOOL,
        "top",
        "-d",
        "0.1",
        "--window",
        "0.3",
        *FAULTS,
        "--hide",
        "touch",
        "sh",
        "-c",
    ]
    command.append("echo $$ >pid; ./shares; exec sleep 1000")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as top:
        assert any(line.endswith(" descend\n") for line in top.stdout)
        assert any("0 in 0 samples" in line for line in top.stdout)
        top.stdout.close()
    assert top.returncode == 0 and state_of(int(Path("pid").read_text())) == "Z"


@pytest.mark.parametrize(("state", "is_shown"), [("blocked", True), ("running", False)])
def test_waiting_is_shown_with_wall(source, state, is_shown):
    with subprocess.Popen(["sleep", "1000"]) as target:
        wait_until(lambda: "sleep" in Path(f"/proc/{target.pid}/wchan").read_text())
        options = ["--wall", "--state", state, "-p", target.pid, "-d", "0.1", "-o", "out.folded"]
        command = [UNSPOOL, "top", source, "--limit", "0", *map(str, options)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as top:
            try:
                assert any(("nanosleep" if is_shown else "# wall") in line for line in top.stdout)
            finally:
                target.kill()
            top.stdout.read()
    stacks = parse_folded(Path("out.folded").read_text())
    assert top.returncode == 0 and (is_shown or sum(stacks.values()) < 10**8)


def test_iterations_leave_another_process_running():
    with subprocess.Popen(["sleep", "1000"]) as target:
        try:
            done = unspool("top", "-p", target.pid, "-d", "0.05", "--iterations", "3")
            assert done.stdout.count("# cpu-clock") == 3 and target.poll() is None
        finally:
            target.kill()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("-d 0 true", "--interval takes seconds"),
        ("-d 0.1 --window 3000 true", "at most 1000 intervals"),
        ("-d .1 --window 2m true", "at most 1000 intervals"),
        ("-o out.data true", "-o must end in"),
        ("-o - true", "-o takes a file"),
        ("-p 1 -a", "unspool top: give -a or -p, not both"),
        ("--call-graph lbr true", "see 'unspool top --help'"),
    ],
)
def test_wrong_usage(options, named):
    assert named in unspool("top", *options.split(), status=2).stderr
