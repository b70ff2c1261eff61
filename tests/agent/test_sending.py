"""`unspool agent --otlp`. What it sends is read back from a real Collector."""

import gzip
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from itertools import groupby
from pathlib import Path

import pytest
from agents import intervals_in, running_agent
from collectors import PATH, folded_points, listening_ports, running_collector
from gateway import DISCONNECT, HANG, PASS, PROTOBUF, Reply, gateway_to
from live_targets import own_cgroup
from recordings import folded
from support import UNSPOOL, run, unspool
from waiting import until_it_has_worked, wait_until

pytestmark = pytest.mark.slow

TOKEN = "s3cr3t-t0ken"
LIMIT = 4096
SPINNER = ["sh", "-c", "while :; do :; done"]
VARIABLE = "OTEL_EXPORTER_OTLP_"


def environment(variables):
    """No request times out unless a test asks for that, as it would then be sent twice."""
    ours = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    return ours | {f"{VARIABLE}TIMEOUT": "0"} | variables


def await_sending(agent):
    """Until it has finished with the folder's last interval."""
    progress = agent.folder / ".otlp-sent"
    agent.until(lambda: f"{intervals_in(agent.folder)[-1].name} 1/1 " in progress.read_text())


@contextmanager
def agent_with(folder, pid, *options, prefix=(), **variables):
    with running_agent(folder, pid, *options, prefix=prefix, env=environment(variables)) as agent:
        yield agent
    assert TOKEN not in agent.log


@contextmanager
def started(command):
    with subprocess.Popen(command) as process:
        try:
            yield process.pid
        finally:
            process.kill()


@pytest.fixture(scope="module")
def idle():
    """A process that gives no samples."""
    with started(["sleep", "infinity"]) as pid:
        os.kill(pid, signal.SIGSTOP)
        os.waitpid(pid, os.WUNTRACED)
        yield pid


@pytest.fixture(scope="module")
def three_intervals(tmp_path_factory):
    """Each makes a message of several times LIMIT."""
    scratch, folder = tmp_path_factory.mktemp("scratch"), tmp_path_factory.mktemp("intervals")
    seconds = 0.1
    with started(SPINNER) as pid, agent_with(scratch, pid, "-F4999") as agent:
        while (count := len(intervals_in(folder))) < 3:
            run(*until_it_has_worked(pid, seconds))
            agent.end_interval()
            last = intervals_in(scratch)[-1]
            message = unspool("export", "-i", last, "-o-", "--format=otlp", text=False).stdout
            if len(message) > 3 * LIMIT:
                shutil.copy(last, folder / f"{count + 1:010}{last.name[10:]}")
            else:  # The kernel may allow a lower frequency.
                seconds *= 2
    return folder


@pytest.fixture
def folder(tmp_path, three_intervals):
    return Path(shutil.copytree(three_intervals, tmp_path / "folder"))


@pytest.fixture
def collector(tmp_path):
    with running_collector(tmp_path) as running:
        yield running


@pytest.fixture
def gateway(collector):
    with gateway_to(collector) as running:
        yield running


@pytest.fixture
def sending(folder, idle, gateway):
    """Starts an agent whose folder has three intervals to send."""

    def start(*options, **variables):
        return agent_with(folder, idle, f"--otlp={gateway.url}", *options, **variables)

    return start


def stacks_by_interval(points):
    """In order of arrival."""
    runs = groupby(points, lambda point: point.profile["start"])
    return [stacks for _, run in runs if (stacks := folded_points(run))]


def stacks_in(intervals):
    return [stacks for stacks in map(folded, intervals) if stacks]


def check_arrived(collector, intervals):
    """Each of them came once and in order, and nothing else."""
    assert stacks_by_interval(collector.points()) == stacks_in(intervals)


def check_all_is_sent(agent, collector):
    await_sending(agent)
    assert "given up so far: 0\n" in agent.stop()
    check_arrived(collector, intervals_in(agent.folder))


# ---- What arrives ----


@pytest.mark.threads
def test_the_collector_has_what_the_folder_has(tmp_path, collector):
    container, folder = "c0ffee42" * 8, tmp_path / "folder"
    with own_cgroup() as (_, cgroup), ExitStack() as stack:
        (scope := cgroup / f"docker-{container}.scope").mkdir()
        stack.callback(scope.rmdir)
        pid = stack.enter_context(started(SPINNER))
        (scope / "cgroup.procs").write_text(str(pid))
        options = [f"--otlp={collector.url}", "-F499", "--interval=0.2"]
        with agent_with(folder, pid, *options, OTEL_RESOURCE_ATTRIBUTES="zone=b") as agent:
            agent.until(lambda: len(stacks_by_interval(collector.points())) >= 3)
            assert listening_ports(agent.process.pid) == []
    points = [point for point in collector.points() if point.type == "cpu"]
    arrived = stacks_by_interval(points)
    assert arrived == stacks_in(intervals_in(folder))[: len(arrived)]

    # The folder has the same times, to the nanosecond.
    times = sorted(point.time for point in points)
    since, until = times[len(times) // 3], times[-1]
    bounds = [f"--since=@{Decimal(since) / 10**9}", f"--until=@{Decimal(until) / 10**9}"]
    assert folded(folder, *bounds) == folded_points(p for p in points if since <= p.time < until)
    assert abs(until - time.time_ns()) < 3600 * 10**9

    shell = Path(shutil.which("sh")).resolve()
    for point in points:
        assert point.attributes == {"thread.name": "sh", "thread.id": pid}
        point.resource.pop("systemd.unit.name", None)  # It depends on where the tests run.
        assert point.resource == {
            "host.name": socket.gethostname(),
            "service.name": shell.name,
            "process.pid": pid,
            "process.executable.name": shell.name,
            "process.executable.path": str(shell),
            "container.id": container,
            "zone": "b",
        }


def test_an_interval_that_was_all_shed_names_its_host(tmp_path, collector):
    def has_only_losses():
        return [m for m in collector.messages() if {point.type for point in m} == {"lost_samples"}]

    options = [f"--otlp={collector.url}", "-F199", "--max-cpu=0.00001", "--interval=0.1"]
    with started(SPINNER) as pid, agent_with(tmp_path / "folder", pid, *options) as agent:
        [lost], *_ = agent.until(has_only_losses)
    assert lost.resource == {"host.name": socket.gethostname()}


def test_export_writes_the_same_message(sending, gateway, folder):
    gateway.open()
    with sending(OTEL_SERVICE_NAME="shop") as agent:
        await_sending(agent)
    for request, interval in zip(gateway.requests, intervals_in(folder)[:3], strict=True):
        assert (request.path, request.headers["Content-Encoding"]) == (PATH, "gzip")
        options = {"text": False, "env": environment({"OTEL_SERVICE_NAME": "shop"})}
        exported = unspool("export", "-i", interval, "-o-", "--format=otlp", **options).stdout
        assert gzip.decompress(request.body) == exported


# ---- When the collector is down ----


def test_intervals_wait_for_a_collector_that_is_down_or_busy(sending, gateway, collector):
    with sending() as agent:
        agent.await_log("intervals wait in the folder")
        page = Reply(200, {"Content-Type": "text/html"}, b"<p>Log in")
        gateway.open(PASS, Reply(429, {"Retry-After": 1}), Reply(503), PASS, DISCONNECT, page)
        check_all_is_sent(agent, collector)
    _, throttled, unavailable, accepted, *_ = gateway.requests
    assert throttled.body == unavailable.body == accepted.body
    assert unavailable.time - throttled.time >= 1
    assert accepted.time - unavailable.time >= 0.25
    for words in ["status 429", "status 503", "a web page", "takes intervals again"]:
        assert words in agent.log


def test_retry_after_holds_across_restarts_for_its_collector(
    sending, gateway, collector, folder, idle
):
    gateway.open(Reply(429, {"Retry-After": 3600}))
    with sending() as agent:
        agent.until(lambda: gateway.url in (folder / ".otlp-sent").read_text())
    for _ in range(2):
        with sending() as agent:
            agent.await_log("asked for a pause")
            agent.stop()
    assert len(gateway.requests) == 1
    with agent_with(folder, idle, f"--otlp={collector.url}") as agent:
        check_all_is_sent(agent, collector)


@pytest.mark.threads
def test_a_hanging_collector_holds_up_neither_sampling_nor_the_end(sending, gateway, collector):
    gateway.open(PASS, HANG)
    with sending() as agent:
        agent.until(lambda: len(gateway.requests) == 2)
        agent.end_interval()
        assert re.search(r"sent: 1, .* waiting in the folder: [3-9]; .*: 0\n", agent.stop())
    with sending() as agent:
        check_all_is_sent(agent, collector)


def test_a_request_that_times_out_is_sent_again(sending, gateway):
    gateway.otherwise = HANG
    gateway.open()
    with sending(**{f"{VARIABLE}PROFILES_TIMEOUT": "200"}) as agent:
        agent.until(lambda: len(gateway.requests) >= 2)
        agent.await_log("Timeout")
    assert len({request.body for request in gateway.requests}) == 1


def test_after_sigkill_it_goes_on_from_the_very_part(sending, gateway, collector):
    gateway.open(PASS, HANG, PASS, PASS, PASS, PASS, HANG)
    for count in (2, 7):
        with sending(f"--otlp-max-size={LIMIT}") as agent:
            agent.until(lambda count=count: len(gateway.requests) == count)
    passed = gateway.requests[:1] + gateway.requests[2:6]
    for request, points in zip(passed, collector.messages(), strict=True):
        assert len(gzip.decompress(request.body)) <= LIMIT or len(points) <= 2
    with sending() as agent:
        check_all_is_sent(agent, collector)


def test_what_the_collector_finds_too_large_is_split(tmp_path, folder, idle):
    with (
        running_collector(tmp_path, max_request_body_size=2 * LIMIT) as collector,
        agent_with(folder, idle, f"--otlp={collector.url}") as agent,
    ):
        check_all_is_sent(agent, collector)
        assert len(collector.messages()) >= 6


def test_413_splits_a_message_until_that_cannot_help(sending, gateway, collector, folder):
    gateway.open(Reply(413))
    with sending() as agent:
        check_all_is_sent(agent, collector)
    (folder / ".otlp-sent").unlink()
    gateway.otherwise = Reply(413)
    with sending() as agent:
        await_sending(agent)
        assert agent.stop().count("gave up sending some of") == 3


def field(number, contents):
    return bytes([number << 3 | 2, len(contents)]) + contents


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(400, PROTOBUF, b"\x08\x03" + field(2, b"bad\ndata")), "status 400: bad?data"),
        (Reply(401, {}, f"{TOKEN} is old\n".encode()), "status 401: ************ is old"),
        (Reply(500, PROTOBUF, b"\x12\x7fcut"), "status 500"),
        (
            Reply(200, PROTOBUF, field(1, b"\x08\x02" + field(2, b"quota"))),
            "2 of its profiles were rejected: quota",
        ),
    ],
    ids=["400", "401", "500", "partial"],
)
def test_a_refusal_is_counted_and_not_repeated(sending, gateway, collector, folder, reply, words):
    gateway.open(PASS, reply)
    with sending(**{f"{VARIABLE}HEADERS": f"Authorization=Bearer%20{TOKEN}"}) as agent:
        await_sending(agent)
        log = agent.stop()
    first, second, *rest = intervals_in(folder)
    assert f"gave up sending {second.name} (1 so far): {words}\n" in log
    check_arrived(collector, [first, *rest])


def test_removed_and_damaged_intervals_are_counted_across_restarts(
    sending, gateway, collector, folder
):
    first, second, third = intervals_in(folder)
    with sending() as agent:
        agent.await_log("intervals wait in the folder")
    first.unlink()
    second.write_bytes(second.read_bytes()[:-10])
    gateway.open()
    with sending() as agent:
        await_sending(agent)
        log = agent.stop()
    assert f"gave up sending 1 interval before {second.name} (1 so far)" in log
    assert f"gave up sending {second.name} (2 so far)" in log
    with sending() as agent:
        assert "given up so far: 2\n" in agent.stop()
    check_arrived(collector, [third])


def test_quiet_hides_no_loss(folder, idle, gateway):
    gateway.open(Reply(400))
    command = [UNSPOOL, "agent", "--quiet", f"-p{idle}", f"--dir={folder}", f"--otlp={gateway.url}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment({})) as agent:
        wait_until(lambda: len(gateway.requests) > 1 or agent.poll() is not None)
        agent.terminate()
        assert b"gave up sending" in agent.stderr.read()


@pytest.mark.unsanitized(reason="its report could not be written either")
def test_sending_goes_on_when_nothing_can_be_written(sending, gateway, collector, folder):
    gateway.open()
    with sending(prefix=["prlimit", "--fsize=0"]) as agent:
        agent.until(lambda: len(collector.messages()) == 3)
        agent.await_log("some intervals may be sent twice")
    check_arrived(collector, intervals_in(folder))


@pytest.mark.parametrize(
    ("text", "unsent"),
    [
        ("unspool otlp-sent 1\n{} 1/1 0\n", 1),  # The format's first version.
        ("unspool otlp-sent 1\n{} 2/1 0\n", 3),
        ("unspool otlp-sent 2\n{} 1/1 0\n", 3),
        # These are from before the folder was emptied.
        ("unspool otlp-sent 1\n0000000002-20000101T000000Z.interval 1/1 0\n", 3),
        ("unspool otlp-sent 1\n0000000099-20000101T000000Z.interval 1/1 0\n", 3),
    ],
)
def test_only_sound_progress_is_believed(sending, gateway, collector, folder, text, unsent):
    intervals = intervals_in(folder)
    (folder / ".otlp-sent").write_text(text.format(intervals[1].name))
    gateway.open()
    with sending() as agent:
        await_sending(agent)
    check_arrived(collector, intervals[-unsent:])


# ---- Where it sends, and its secrets ----


@pytest.mark.parametrize(
    ("variables", "path"),
    [
        ({"ENDPOINT": ""}, None),
        ({"PROFILES_ENDPOINT": "", "OTEL_SDK_DISABLED": "TRUE"}, None),
        ({"PROFILES_ENDPOINT": "", "OTEL_PROFILES_EXPORTER": "none"}, None),
        ({"PROFILES_ENDPOINT": "/own?key=" + TOKEN, "ENDPOINT": "/any"}, "/own?key=" + TOKEN),
        ({"ENDPOINT": "/any/", "OTEL_PROFILES_EXPORTER": "otlp"}, "/any" + PATH),
        ({"ENDPOINT": "/v1/profiles", "OTEL_PROFILES_EXPORTER": "otlp"}, "/v1/profiles"),
    ],
)
def test_only_a_variable_for_profiles_turns_sending_on(folder, idle, gateway, variables, path):
    gateway.open()
    given = {
        name if name.startswith("OTEL") else VARIABLE + name: (
            gateway.url * name.endswith("ENDPOINT") + value
        )
        for name, value in variables.items()
    }
    with agent_with(folder, idle, **given, **{f"{VARIABLE}COMPRESSION": "none"}) as agent:
        assert ("libcurl" in Path(f"/proc/{agent.process.pid}/maps").read_text()) == bool(path)
        if path:
            await_sending(agent)
        assert ("nothing is sent" in agent.stop()) == (list(variables) == ["ENDPOINT"])
    seen = [(request.path, request.headers["Content-Encoding"]) for request in gateway.requests]
    assert seen == [(path, None)] * 3 * bool(path)


def test_tokens_leave_the_environment(sending, gateway, folder):
    gateway.open()
    with sending(**{f"{VARIABLE}HEADERS": f"api-key={TOKEN}==, tenant = a%2Cb"}) as agent:
        await_sending(agent)
        assert TOKEN not in Path(f"/proc/{agent.process.pid}/environ").read_text()
    headers = gateway.requests[0].headers
    assert (headers["api-key"], headers["tenant"]) == (f"{TOKEN}==", "a,b")


def test_a_file_of_headers_may_change(tmp_path, sending, gateway):
    path = tmp_path / "my headers"
    path.write_bytes(f"\ufeff# Ours\r\n\r\nAuthorization:  Bearer {TOKEN} \r\nx=a:b".encode())

    def renew_token(_):
        path.write_text("Authorization: new\n")
        return PASS

    gateway.open(renew_token)
    with sending(f"--otlp-headers={path}") as agent:
        await_sending(agent)
    seen = [
        (request.headers["Authorization"], request.headers["x"]) for request in gateway.requests
    ]
    assert seen == [(f"Bearer {TOKEN}", "a:b"), ("new", None), ("new", None)]


def test_headers_come_from_both_the_file_and_the_environment(tmp_path, sending, gateway):
    (path := tmp_path / "headers").write_text("Key: file\n")
    gateway.open()
    with sending(f"--otlp-headers={path}", **{f"{VARIABLE}HEADERS": "key=x,tenant=a"}) as agent:
        await_sending(agent)
    headers = gateway.requests[0].headers
    assert (headers.get_all("key"), headers["tenant"]) == (["file"], "a")


def test_a_header_in_the_place_of_its_file_is_not_logged(folder, idle, gateway):
    options = [f"--otlp={gateway.url}", f"--otlp-headers=Authorization: Bearer {TOKEN}"]
    said = unspool("agent", f"-p{idle}", f"--dir={folder}", *options, status=1).stderr
    assert "it takes a file" in said and TOKEN not in said


def test_no_redirect_or_proxy_gets_a_token(sending, gateway, collector):
    with gateway_to(collector) as other:
        other.open()
        gateway.open(Reply(307, {"Location": other.url + PATH}))
        variables = {f"{VARIABLE}HEADERS": f"key={TOKEN}", "http_proxy": other.url, "no_proxy": ""}
        with sending(**variables) as agent:
            check_all_is_sent(agent, collector)
    assert "a redirect, which is not followed" in agent.log and other.requests == []


def test_tls_is_verified_both_ways(tmp_path, sending, gateway, collector):
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    kind = ["-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", *kind, *names, "-out", certificate, "-keyout", key)
    gateway.use_tls(certificate, key)
    gateway.open()
    ours = {f"{VARIABLE}CLIENT_CERTIFICATE": str(certificate), f"{VARIABLE}CLIENT_KEY": str(key)}
    with sending(**ours) as agent:
        agent.await_log("peer certificate")
    assert gateway.requests == []
    with sending(**ours, **{f"{VARIABLE}CERTIFICATE": str(certificate)}) as agent:
        check_all_is_sent(agent, collector)


@pytest.mark.parametrize(
    ("url", "headers", "variables", "words"),
    [
        ("{}", None, {}, "--otlp: the URL must begin with http:// or https://"),
        (f"http://me:{TOKEN}@{{}}", None, {}, "must not hold a name or a password"),
        (f"http://{{}}{TOKEN}", None, {}, "--otlp: the URL is malformed"),
        ("http://{}", f"a: b\n{TOKEN}\n", {}, "line 2 is not a header's name and value"),
        ("http://{}", "\n", {}, "it holds no header"),
        ("http://{}", "a\0:\0b\0", {}, "it is not UTF-8 text"),
        ("http://{}", None, {"HEADERS": f"a={TOKEN}%0D%0Ab:c"}, "entry 1 of the OTEL_* headers"),
        ("http://{}", None, {"TIMEOUT": "5s"}, "takes a number of milliseconds"),
        ("http://{}", None, {"COMPRESSION": "zstd"}, "takes 'gzip' or 'none'"),
        ("http://{}", None, {"CERTIFICATE": "absent"}, "absent: No such file"),
        (
            None,
            None,
            {"PROFILES_ENDPOINT": "http://{}", "PROTOCOL": "grpc"},
            "only 'http/protobuf'",
        ),
    ],
)
def test_a_bad_setting_stops_it_at_once(tmp_path, idle, url, headers, variables, words):
    with gateway_to(None) as closed:
        options = [f"--otlp={url.format(closed.address)}"] if url else []
        if headers:
            (tmp_path / "headers").write_text(headers)
            options.append("--otlp-headers=headers")
        given = {VARIABLE + name: value.format(closed.address) for name, value in variables.items()}
        command = ["agent", f"-p{idle}", "--dir=folder", *options]
        said = unspool(*command, env=environment(given), cwd=tmp_path, status=1).stderr
    assert words in said and TOKEN not in said and not (tmp_path / "folder").exists()
