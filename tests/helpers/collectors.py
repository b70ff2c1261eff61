"""A real OpenTelemetry Collector on loopback, and reading back what it took."""

import json
import os
import re
import subprocess
from collections import Counter, namedtuple
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from support import need
from waiting import wait_until

PATH = "/v1development/profiles"
LISTENING = "0A"

Frame = namedtuple("Frame", "name file line module build_id type")
# One value of one of OTLP's samples. The stack is from the root on.
Point = namedtuple("Point", "resource type unit attributes stack value time profile")


def listening_ports(pid):
    sockets = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):  # It may be closed meanwhile.
            sockets.update(re.findall(r"socket:\[(\d+)]", os.readlink(link)))
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()]
    return [int(r[1].split(":")[1], 16) for r in rows if r[3] == LISTENING and r[9] in sockets]


class Collector:
    def __init__(self, port, output):
        self.port, self.output = port, output
        self.url = f"http://127.0.0.1:{port}"

    def post(self, body):
        """Gives the status and the body of the answer."""
        headers = {"Content-Type": "application/x-protobuf"}
        if body.startswith(b"\x1f\x8b"):
            headers["Content-Encoding"] = "gzip"
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", PATH, body, headers)
            answer = connection.getresponse()
            return answer.status, answer.read()

    def messages(self):
        """The points of each message so far."""
        text = self.output.read_text() if self.output.exists() else ""
        return [points_of(json.loads(line)) for line in text.split("\n")[:-1]]

    def points(self):
        return [point for message in self.messages() for point in message]


@contextmanager
def running_collector(folder, **http):
    """The options go to its receiver. It has written a message by the time that it answers."""
    output = folder / "collected.json"
    configuration = {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": "127.0.0.1:0", **http}}}},
        # With rotation, the exporter keeps no buffer.
        "exporters": {"file": {"path": str(output), "rotation": {"max_megabytes": 1000}}},
        "service": {"pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}}},
    }
    (folder / "collector.yaml").write_text(json.dumps(configuration))
    command = [need("otel-collector"), f"--config=file:{folder}/collector.yaml"]
    with subprocess.Popen([*command, "--feature-gates=service.profilesSupport"]) as process:

        def has_started():
            assert process.poll() is None
            return listening_ports(process.pid)

        try:
            [port] = wait_until(has_started)
            yield Collector(port, output)
        finally:
            process.kill()


# ---- Reading its JSON, with the checks of the protocol's rules that it does not make itself ----


class Dictionary:
    def __init__(self, tables):
        self.tables = {name.removesuffix("Table"): table for name, table in tables.items()}
        self.used = {name: {0} for name in self.tables}
        assert set(self.tables) == set(
            ["mapping", "location", "function", "link", "string", "attribute", "stack"]
        )
        for name, table in self.tables.items():
            assert table[0] in ("", {}, {"value": {}}), f"{name} has no empty first entry"
            assert len(set(map(json.dumps, table))) == len(table), f"a {name} is repeated"

    def get(self, table, message, field):
        return self.at(table, message.get(field, 0))

    def at(self, table, index):
        self.used[table].add(index)
        return self.tables[table][index]

    def check_all_are_used(self):
        assert self.used == {name: set(range(len(table))) for name, table in self.tables.items()}

    def pairs(self, entries):
        pairs = {}
        for entry in entries:
            key = entry.get("key") or self.get("string", entry, "keyStrindex")
            [(kind, value)] = entry["value"].items()
            assert key not in pairs
            if kind == "stringValueStrindex":
                value = self.at("string", value)
            pairs[key] = int(value) if kind == "intValue" else value
        return pairs

    def attributes(self, message):
        return self.pairs(self.at("attribute", i) for i in message.get("attributeIndices", []))

    def value_type(self, message):
        return [self.get("string", message, field) for field in ("typeStrindex", "unitStrindex")]

    def frames(self, location):
        mapping = self.get("mapping", location, "mappingIndex")
        module = self.get("string", mapping, "filenameStrindex")
        build_id = self.attributes(mapping).get("process.executable.build_id.gnu")
        kind = self.attributes(location).get("profile.frame.type")
        for line in location["lines"]:
            function = self.get("function", line, "functionIndex")
            name = self.get("string", function, "nameStrindex")
            file = self.get("string", function, "filenameStrindex")
            yield Frame(name, file, int(line.get("line", 0)), module, build_id, kind)

    def stack(self, sample):
        indexes = self.get("stack", sample, "stackIndex")["locationIndices"]
        return tuple(frame for i in indexes for frame in self.frames(self.at("location", i)))[::-1]


def points_of_profile(dictionary, resource, profile):
    kind, unit = dictionary.value_type(profile["sampleType"])
    start, duration = int(profile["timeUnixNano"]), int(profile.get("durationNano", 0))
    period = (int(profile["period"]), *dictionary.value_type(profile["periodType"]))
    assert all(period) and kind and unit
    about = {"start": start, "duration": duration, "period": period, "id": profile["profileId"]}
    identities = set()
    for sample in profile["samples"]:
        attributes, stack = dictionary.attributes(sample), dictionary.stack(sample)
        identities.add((sample["stackIndex"], json.dumps(attributes)))
        times = [int(time) for time in sample.get("timestampsUnixNano", [])]
        assert all(start <= time < start + duration for time in times)
        for value, time in zip(sample["values"], times or [None], strict=True):
            yield Point(resource, kind, unit, attributes, stack, int(value), time, about)
    assert len(identities) == len(profile["samples"])


def points_of(message):
    dictionary, points = Dictionary(message["dictionary"]), []
    for entry in message["resourceProfiles"]:
        resource = dictionary.pairs(entry["resource"].get("attributes", []))
        [scope] = entry["scopeProfiles"]
        assert scope["scope"]["name"] == "unspool"
        for profile in scope["profiles"]:
            points += points_of_profile(dictionary, resource, profile)
    dictionary.check_all_are_used()
    return points


def folded_points(points):
    """As `unspool export` folds stacks."""
    weights = Counter()
    for point in points:
        if point.type != "lost_samples":
            names = [point.attributes["thread.name"], *(frame.name for frame in point.stack)]
            weights[";".join(name.replace(";", ":") for name in names)] += point.value
    return weights
