"""`record` has node and .NET name their code, and removes the files that this caused."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from live_targets import IN_USER_CODE, as_user, public_folder
from recordings import folded, need_sampling, parse_folded
from support import PROGRAMS, ROOT, line_of, need, run, unavailable, unspool
from waiting import until_it_has_worked

pytestmark = pytest.mark.usefixtures("in_own_folder")

SCRIPT = PROGRAMS / "runtimes/named.js"
PRINT_SETTINGS = ["sh", "-c", "env | grep -E '^(NODE_OPTIONS|DOTNET_Perf|UNSPOOL_REC)' | sort"]
# The recorder removes only the files of writers that it has seen alive, and it sees files in order.
# So this poses as one more node, whose log goes as soon as it has been seen.
AWAIT_RECORDER = """[ -n "$NODE_OPTIONS" ] || exit 0
    folder=$(mktemp -d); log=$folder/isolate-0x1-$$-v8.log; exec 3>"$log" 4>/tmp/perf-$$.map
    while [ -e "$log" ]; do sleep 0.01; done; rm /tmp/perf-$$.map; rmdir "$folder"
"""


@pytest.fixture(autouse=True)
def awaiting_recorder(monkeypatch):
    monkeypatch.setenv("AWAIT_RECORDER", AWAIT_RECORDER)


def tool(path):
    found = ROOT / "build/tools" / path
    return found if found.exists() else unavailable(f"{found} is missing; run scripts/setup")


@pytest.fixture(params=["the system's", "the newest"])
def node(request, monkeypatch):
    """Puts it first on PATH. Only the newest writes logs in its working folder."""
    if request.param == "the newest":
        monkeypatch.setenv("PATH", f"{tool('node-26/bin')}:{os.environ['PATH']}")
    return need("node")


@pytest.fixture(scope="module")
def dotnet(tmp_path_factory):
    """The command that runs Busy.cs."""
    home, folder = tool("dotnet/lib/dotnet"), tmp_path_factory.mktemp("dotnet")
    host = ["env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", home / "dotnet"]
    (compiler,) = home.glob("sdk/*/Roslyn/bincore/csc.dll")
    (libraries,) = home.glob("packs/Microsoft.NETCore.App.Ref/*/ref/net*")
    references = [f"-r:{libraries}/System.{name}.dll" for name in ("Runtime", "Console")]
    source = PROGRAMS / "runtimes/Busy.cs"
    run(*host, compiler, "-optimize", *references, "-out:Busy.dll", source, cwd=folder)
    framework = {"name": "Microsoft.NETCore.App", "version": "10.0.0"}
    (folder / "Busy.runtimeconfig.json").write_text(
        json.dumps({"runtimeOptions": {"framework": framework}})
    )
    return [*host, folder / "Busy.dll"]


def record(*arguments, **options):
    return unspool("record", *IN_USER_CODE, "-N", *arguments, **options)


def is_node_18():
    return run("node", "--version").stdout.startswith("v18.")


def take_files_of(pid):
    """Removes what the process has left in /tmp, and gives the names."""
    files = [Path(f"/tmp/{name}") for name in (f"perf-{pid}.map", f"jit-{pid}.dump")]
    left = [file.name for file in files if file.exists()]
    for file in files:
        file.unlink(missing_ok=True)
    return left


def check_javascript(stacks):
    def frame(tiers, name):
        line = line_of(SCRIPT, f"function {name}(")
        return rf"\w+:[{tiers}]'?{name} {re.escape(str(SCRIPT))}:{line}(:\d+)?"

    chain = f"{frame('~^', 'cold')};({frame('~^+*', 'hot')};)*{frame('+*', 'hot')}"
    assert any(re.search(chain, stack) for stack in stacks)


@pytest.mark.slow
def test_node_is_named_when_a_script_starts_it_elsewhere(tmp_path, node, source):
    for name in ("app", "other"):
        (tmp_path / name).mkdir()
    script = f"cd app && AWAITS_REMOVAL=1 node {SCRIPT} ../other"
    done = record(source, "-o", "a.data", "sh", "-c", script)
    assert take_files_of(int(done.stdout)) == []
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.data", "app", "other"]
    assert "perf map" not in done.stderr
    if not is_node_18():  # It empties its map when a worker starts.
        check_javascript(folded("a.data"))


@pytest.mark.slow
def test_through_npm(tmp_path):
    (tmp_path / "package.json").write_text(json.dumps({"scripts": {"start": f"node {SCRIPT}"}}))
    done = record("-o", "a.folded", need("npm"), "--silent", "--no-update-notifier", "start")
    assert take_files_of(int(done.stdout)) == []
    assert sorted(os.listdir()) == ["a.folded", "package.json"]
    check_javascript(parse_folded(Path("a.folded").read_text()))


@pytest.mark.slow
def test_top_names_node_too():
    need_sampling()
    done = unspool("top", *IN_USER_CODE, "sh", "-c", f"node {SCRIPT} >pid")
    assert take_files_of(int(Path("pid").read_text())) == []
    assert f"hot {SCRIPT}" in done.stdout


@pytest.mark.slow
def test_files_that_the_user_asked_for_stay(node, monkeypatch):
    pid = int(record("node", "--perf-basic-prof", "--prof", SCRIPT).stdout)
    assert take_files_of(pid) == [f"perf-{pid}.map"]
    assert len(list(Path().glob(f"isolate-*-{pid}-v8.log"))) == 1

    monkeypatch.delenv("AWAIT_RECORDER")  # The recorder would leave its log alone too.
    script = f'NODE_OPTIONS="$NODE_OPTIONS --perf-basic-prof" node {SCRIPT}'
    pid = int(record("sh", "-c", script).stdout)
    assert take_files_of(pid) == [f"perf-{pid}.map"]


def test_the_maps_of_other_writers_stay():
    """One is not V8's, and the other's writer only looks like ours."""
    for name, setting in [("py::f", ""), ("JS:~f", "UNSPOOL_RECORDER=1")]:
        script = f"echo $$; exec 3>/tmp/perf-$$.map; echo 1000 10 {name} >&3; "
        script += 'UNSPOOL_RECORDER=$MARK sh -c "$AWAIT_RECORDER"; :'
        marked = f'MARK=$UNSPOOL_RECORDER {setting} sh -c "$0"'
        pid = int(record("sh", "-c", marked, script).stdout)
        assert take_files_of(pid) == [f"perf-{pid}.map"]


def settings_given(*options, **settings):
    done = record(*options, *PRINT_SETTINGS, env=os.environ | settings)
    return dict(line.split("=", 1) for line in done.stdout.splitlines())


def test_the_users_settings_are_kept():
    given = settings_given(NODE_OPTIONS="--no-warnings", DOTNET_PerfMapStubGranularity="3")
    assert re.fullmatch(
        r"--perf-basic-prof\S* +--interpreted\S+ --no-warnings", given["NODE_OPTIONS"]
    )
    assert given["DOTNET_PerfMapStubGranularity"] == "3"
    own = {"NODE_OPTIONS": "--perf_prof", "DOTNET_PerfMapEnabled": "0"}
    assert settings_given(**own) == own
    assert "DOTNET_PerfMapEnabled" not in settings_given(COMPlus_PerfMapEnabled="3")
    assert "interpreted" not in settings_given(NODE_OPTIONS="--jitless")["NODE_OPTIONS"]


def test_nothing_is_set_on_request_or_for_a_command_that_only_times_the_recording():
    assert settings_given("--no-jit-names") == {}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as target:
        assert settings_given("-p", target.pid) == {}


@pytest.mark.parametrize(("refused", "given"), [("interpreted", "--perf-basic-prof"), ("perf", "")])
def test_a_node_is_not_given_options_that_it_refuses(tmp_path, monkeypatch, refused, given):
    (tmp_path / "node").write_text(f"""#!/bin/sh
        case $NODE_OPTIONS in *{refused}*) exit 9;; esac
        if [ "$1" = --version ]; then echo v10.0.0; else echo $NODE_OPTIONS; fi""")
    (tmp_path / "node").chmod(0o755)
    done = record("./node")
    assert done.stdout == f"{given}\n"
    assert ("node is not asked to name its code" in done.stderr) == (not given)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert record("sh", "-c", "node").stdout == f"{given}\n"


def test_node_is_run_only_for_a_command_that_may_well_start_it(tmp_path, monkeypatch):
    for name, body in [("node", "touch ran; echo v20.0.0"), ("script", ":")]:
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert "--perf-basic-prof" in record("printenv", "NODE_OPTIONS").stdout
    assert not Path("ran").exists()
    record("script")
    assert Path("ran").exists()


@pytest.mark.slow
def test_a_startup_snapshot_still_loads():
    Path("main.js").write_text(
        'require("v8").startupSnapshot.setDeserializeMainFunction(() => console.log("loaded"))'
    )
    command = [need("node"), "--snapshot-blob", "main.blob"]
    run(*command, "--build-snapshot", "main.js")
    done = record(*command)
    assert done.stdout == "loaded\n"
    assert "node is not asked to name its code: saved code" in done.stderr

    Path("start").write_text(shlex.join(map(str, command)))
    # node 18 refuses a snapshot with the exit status of any other failure.
    assert "use --no-jit-names" in record("sh", "start", status=None).stderr or is_node_18()
    assert record("--no-jit-names", "sh", "start").stdout == "loaded\n"


def test_only_a_failure_of_node_is_put_down_to_its_flags():
    assert "--no-jit-names" not in record("false", status=1).stderr
    script = "child_process.execSync(process.env.AWAIT_RECORDER); throw 1"
    assert "use --no-jit-names" in record(need("node"), "-e", script, status=1).stderr


def test_v8s_log_does_not_reach_standard_output_in_a_read_only_folder(node):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("this kernel does not let ordinary users sample")
    with public_folder() as folder:
        recorder = [folder / "unspool", "record", *IN_USER_CODE, "-o", folder / "a.folded"]
        script = "child_process.execSync(process.env.AWAIT_RECORDER); process.pid"
        done = run(*as_user(65534), *recorder, "node", "-p", script, cwd="/")
    assert re.fullmatch(r"\d+\n", done.stdout)
    assert take_files_of(int(done.stdout)) == []


def seen_alive(*command):
    """For one that prints its pid, and ends with its input."""
    script = """mkfifo input
        "$@" <input | { rm input; read -r pid; echo $pid; sh -c "$AWAIT_RECORDER"; } 5>input"""
    return ["sh", "-c", script, "sh", *command]


@pytest.mark.slow
def test_dotnet_is_named(dotnet, source):
    done = record(source, "-o", "a.data", *seen_alive(*dotnet, 300))
    assert take_files_of(int(done.stdout)) == []
    assert os.listdir() == ["a.data"]
    assert "jitdump" not in done.stderr
    chain = r";void \[Busy\] Busy::Main\([^;]*;[^;]* Busy::Outer\(\)[^;]*;[^;]* Busy::Fibonacci\("
    assert any(re.search(chain, stack) for stack in folded("a.data"))


@pytest.mark.slow
def test_a_removed_jitdump_that_no_sample_needed_is_not_missed(dotnet):
    done = record("-c", 10**12, *seen_alive(*dotnet, 100))
    assert take_files_of(int(done.stdout)) == []
    assert "jitdump" not in unspool("script").stderr


def advice_for(command, environment):
    """What a recording of the running command says to set, and whether its stacks have names."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as target:
        try:
            pid = int(target.stdout.readline())
            done = record("-o", "a.folded", "-p", pid, *until_it_has_worked(pid, 0.2))
        finally:
            target.kill()
    take_files_of(pid)
    advice = re.search("restart this (?:node|.NET) process with (.*)", done.stderr)
    return advice and advice[1], "fibonacci" in Path("a.folded").read_text().lower()


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["node", "dotnet"])
def test_the_advice_for_a_running_process_works(request, runtime):
    script = """function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
        require("fs").writeSync(1, process.pid + "\\n"); for (;;) fibonacci(25);"""
    is_node = runtime == "node"
    command = [need("node"), "-e", script] if is_node else [*request.getfixturevalue("dotnet"), "0"]
    advice, is_named = advice_for(command, {})
    assert not is_named
    settings = dict(word.split("=", 1) for word in shlex.split(advice))
    assert advice_for(command, settings) == (None, True)
