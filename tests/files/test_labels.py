import json

import pytest

from pynq_mmul.files.labels import read_labels

NAMES = ["tench, Tinca tinca", "crêpe", "jack-o'-lantern", "3 wood"]
NUMBERED = list(enumerate(NAMES))


def lines(form, first=0, entries=NUMBERED):
    return "".join(form.format(number + first, name) + "\n" for number, name in entries)


@pytest.mark.parametrize(
    "text",
    [
        lines("{1}"),
        "\ufeff" + lines("{1} \r") + "\r\n\r\n",
        lines("{1}\n"),
        lines('"{1}",'),
        "# ImageNet\n" + lines("{1}"),
        lines("n0144076{0} {1}"),
        lines("{0} {1}"),
        lines("{0}: {1}", entries=NUMBERED[::-1]),
        lines("{0}\t{1}", first=1),
        "id,label\n" + lines('{0},"{1}"'),
        lines('"{0}","{1}"'),
        "label,id\n" + lines('"{1}",{0}', entries=NUMBERED[::-1]),
        "id;label\n" + lines("{0};{1};;"),
        ", ".join(f'"{name}"' for name in NAMES),
        json.dumps(NAMES),
        json.dumps(dict(NUMBERED[::-1]), indent=2, ensure_ascii=False),
        json.dumps({number: ["n01440764", name] for number, name in NUMBERED}),
        json.dumps({name: number for number, name in NUMBERED}),
        json.dumps({"id2label": dict(NUMBERED), "use_cache": True, "sizes": [None, False]}),
        repr(dict(NUMBERED)),
    ],
)
def test_labels_as_they_are_published(tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels") == NAMES


@pytest.mark.parametrize("names", [["0", "1", "2"], ["20 km/h", "30 km/h", "50 km/h"], ["[none]", "cat"]])
def test_names_that_only_look_like_a_format(tmp_path, names):
    (tmp_path / "labels").write_text("\n".join(names))
    assert read_labels(tmp_path / "labels") == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n\n", "holds no labels"),
        ("cat\ndog".encode("utf-16"), "not UTF-8"),
        (b"0 cat\n1 dog\n3 fox", "2 is missing"),
        (b"0 cat\n1 dog\n1 fox", "1 comes twice"),
        (b'["cat", "dog"', "not a whole list"),
        (b'{"cat": "dog"}', "must be a list of names"),
    ],
)
def test_bad_files_are_named(tmp_path, content, message):
    (tmp_path / "labels.txt").write_bytes(content)
    with pytest.raises(ValueError, match=rf"labels\.txt: .*{message}"):
        read_labels(tmp_path / "labels.txt")
