import pytest

from closecall.importers.definitions.label_lists import read_label_list
from closecall.model.errors import InputError

DESCRIBED = {"no": "Refusals, polite or not", "café": "Coffee"}
BARE = dict.fromkeys(DESCRIBED)

SHAPES = [
    ("json", '["no", "café"]', BARE),
    ("json", '{"no": "Refusals, polite or not", "café": "Coffee"}', DESCRIBED),
    ("json", '{"speech": ["no"], "drinks": ["café"]}', BARE),
    ("json", '{"intents": ["no", "café"]}', BARE),
    ("json", '{"0": "no", "1": "café"}', BARE),
    ("json", '{"no": 0, "café": 1}', BARE),
    (
        "json",
        '[{"Name": "no", "definition": "Refusals, polite or not", "id": 4}, {"label": "café"}]',
        DESCRIBED | {"café": None},
    ),
    ("jsonl", '{"name": "no"}\n\n{"name": "café"}\n', BARE),
    ("yaml", "- no\n- café\n", BARE),
    ("yaml", "- no: Refusals, polite or not\n- café: Coffee\n", DESCRIBED),
    ("yaml", "no:\n  description: Refusals, polite or not\ncafé:\n  description: Coffee\n", DESCRIBED),
    ("yaml", "key: k\nprompt: Which?\nevidence: [input]\noptions:\n  no:\n  café:\n", BARE),
    ("yaml", "no\ncafé\n", BARE),
    ("txt", "no\n\n café \n", BARE),
    ("txt", "no, café", BARE),
    ("txt", "# Labels\n1. no: Refusals, polite or not\n2. café - Coffee\n", DESCRIBED),
    ("csv", "no\ncafé\n", BARE),
    ("csv", "no,café\n", BARE),
    ("csv", "```csv\nname\nno\ncafé\n```\n", BARE),
    ("txt", "```\nno\ncafé\n```", BARE),
    ("csv", "Label\nno\ncafé\n", BARE),
    ("csv", 'no,"Refusals, polite or not"\ncafé,Coffee\n', DESCRIBED),
    (
        "csv",
        "Our labels;;\nId;Description;Name\n1;Refusals, polite or not;no\n;;\n2;Coffee;café\n",
        DESCRIBED,
    ),
    ("tsv", "no\tRefusals, polite or not\ncafé\tCoffee\n", DESCRIBED),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_shape_gives_the_same_labels(tmp_path, encoding):
    for suffix, text, labels in SHAPES:
        path = tmp_path / f"labels.{suffix}"
        path.write_text(text, encoding, newline="\n" if encoding == "utf-8" else "\r\n")
        stated = encoding if encoding == "cp1252" else None  # A dozen bytes fit many code pages.
        assert list(read_label_list(path, stated).items()) == list(labels.items()), text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"", "no labels"),
        ("a.json", b"{}", "no labels"),
        ("a.json", b"null", "no list of labels"),
        ("a.txt", b"one\n", "at least 2"),
        ("a.txt", b"a\nb\na\n", "twice"),
        ("a.json", b'["a", "b"', "line 1"),
        ("a.json", b'["a", null]', "empty"),
        ("a.csv", b"a,b,c\nd,e,f\n", "head them"),
        ("a.xlsx", b"PK\x03\x04\0\0\0", "not text"),
    ],
)
def test_a_bad_list_names_the_file_and_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_label_list(tmp_path / name)


def test_reads_the_clinc_domains(shared_data):
    labels = read_label_list(shared_data / "jev-clinc150" / "domains.json")
    assert len(labels) == 150
    assert "freeze_account" in labels
    assert "banking" not in labels
