"""The flame graph as a picture."""

import random
import re
import xml.etree.ElementTree as ET
from collections import namedtuple

import pytest
from named_stacks import folded_file, recording_of
from support import unspool

pytestmark = pytest.mark.usefixtures("in_tmp_path")

SVG = "{http://www.w3.org/2000/svg}"
Box = namedtuple("Box", "title label left width top colours")


def boxes_of(text):
    root = ET.fromstring(text)
    assert {node.tag.removeprefix(SVG) for node in root.iter()} <= {
        "svg",
        "g",
        "rect",
        "text",
        "title",
    }
    boxes = []
    for group in root.iter(f"{SVG}g"):
        parts = group.findall(f"{SVG}rect")
        width = sum(float(part.get("width")) for part in parts)
        place = float(parts[0].get("x")), width, int(parts[0].get("y"))
        texts = group.findtext(f"{SVG}title"), group.findtext(f"{SVG}text")
        boxes.append(Box(*texts, *place, [part.get("fill") for part in parts]))
    return boxes


def picture(path, *options):
    return unspool("export", "-i", path, "-o-", "--format=svg", *options).stdout


@pytest.mark.portable
def test_boxes_stand_on_their_callers_and_are_as_wide_as_their_weight(tmp_path):
    stacks = {"main;write": 10, "main;read;parse": 50, "main": 15, "idle": 25}
    unspool("export", "-i", recording_of(tmp_path, stacks, 1000), "-o", "out.svg")
    boxes = boxes_of((tmp_path / "out.svg").read_text())
    left, width, bottom = boxes[0].left, boxes[0].width, boxes[0].top
    places = {
        box.label: (
            round(100 * (box.left - left) / width),
            round(100 * box.width / width),
            (bottom - box.top) // 17,
        )
        for box in boxes
    }
    assert places == {
        "all": (0, 100, 0),
        "idle": (0, 25, 1),
        "main": (25, 75, 1),
        "read": (25, 50, 2),
        "write": (75, 10, 2),
        "parse": (25, 50, 3),
    }
    assert "parse (50000 cycles, 50.00%)" in [box.title for box in boxes]


@pytest.mark.portable
def test_any_name_stays_text(tmp_path):
    names = ["</title><script>alert(1)</script>", 'a&b "c" ]]> <!--', "日本語" * 40]
    path = folded_file(tmp_path / "in.folded", dict.fromkeys(names, 1))
    path.write_bytes(path.read_bytes() + b"bad\xff\x1b\xef\xbf\xbe\xef\xbf\xbf\xed\xa0\x80 1\n")
    boxes = boxes_of(picture(path))
    assert {box.title.rsplit(" (", 1)[0] for box in boxes} == {"all", *names, "bad???????"}
    assert "日本語" * 6 in boxes[-1].label and len(boxes[-1].label) * 2 * 6.6 < boxes[-1].width + 7


@pytest.mark.portable
def test_a_long_name_keeps_the_end_that_tells_it_apart(tmp_path):
    name = "outer::inner::Table<" + "Argument, " * 500 + "int>::find_slot"
    path = folded_file(tmp_path / "in.folded", {name: 1, "rest": 7})
    box = boxes_of(picture(path))[1]
    assert box.label.endswith("Table::find_slot")
    assert len(box.title) < 340 and box.title.startswith("outer::") and "::find_slot (" in box.title


@pytest.mark.portable
def test_its_size_is_bounded_and_it_says_what_is_left_out(tmp_path):
    rng = random.Random(5)
    wide = {";".join(f"f{rng.randrange(10**6)}" for _ in range(30)): 1 + i % 3 for i in range(700)}
    text = picture(folded_file(tmp_path / "in.folded", wide | {"deep;" * 50000 + "leaf": 100}))
    assert 200 <= len(boxes_of(text)) <= 5001 and len(text) < 1 << 20
    assert re.search(r"Frames under [\d.]+% are left out. Stacks are drawn to a depth of 200", text)


@pytest.mark.portable
def test_a_profile_of_nothing(tmp_path):
    text = picture(recording_of(tmp_path, {"main": 1}), "--focus", "absent")
    assert "There are no samples" in text and ET.fromstring(text).tag == f"{SVG}svg"


def test_time_is_shown_with_its_unit_and_the_states_of_threads(tmp_path, source):
    unspool("record", source, "--wall", "-o", "out.svg", "sleep", "0.2")
    whole = boxes_of((tmp_path / "out.svg").read_text())[0]
    assert re.match(r"all \([\d.]+ m?s;.* blocked [\d.]+ m?s\)", whole.title)


@pytest.mark.portable
def test_a_difference_shows_what_is_gone_and_what_is_new(tmp_path):
    old = folded_file(tmp_path / "old.folded", {"m;same": 500, "m;gone": 250, "m;grew": 250})
    new = folded_file(tmp_path / "new.folded", {"m;same": 500, "m;fresh": 250, "m;grew": 1000})
    text = unspool("diff", old, new, "-o-", "--format=svg").stdout
    boxes = {box.label: box for box in boxes_of(text)}
    assert boxes["gone"].title == "gone (250 samples to 0 samples, -25.00% of the old total)"
    assert [round(8 * boxes[n].width / boxes["all"].width) for n in ("gone", "same", "grew")] == [
        1,
        2,
        4,
    ]
    red, blue = (slice(1, 3), slice(5, 7))
    [gone], [same], [grew] = (boxes[name].colours for name in ("gone", "same", "grew"))
    assert gone[red] < gone[blue] and same[red] == same[blue] and grew[red] > grew[blue]
