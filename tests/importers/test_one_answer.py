"""Two routes to the same thing give one answer."""

import pytest
from fastapi.testclient import TestClient

import closecall as client
from closecall.api.app import create_api
from closecall.importers.definitions.label_lists import read_label_list
from closecall.importers.tables import cells
from closecall.importers.traces.values import as_number
from closecall.model.definitions import key_from
from closecall.model.errors import InputError
from closecall.model.values import FALSE_WORDS, TRUE_WORDS
from closecall.store.classifiers.catalog import list_classifiers
from support.reading import jsonl, read

WORDS = [word.title() for word in (*TRUE_WORDS, *FALSE_WORDS)]
ANSWERS = "id,p_true\n" + "".join(f"t{at},0.9\n" for at in range(len(WORDS)))
GOLD = "id,gold\n" + "".join(f"t{at},{word}\n" for at, word in enumerate(WORDS))
TOGETHER = "id,p_true,gold\n" + "".join(f"t{at},0.9,{word}\n" for at, word in enumerate(WORDS))
ASKED = "prompt: Which desk?\noptions: [bags, seats]\n"


@pytest.fixture
def file(tmp_path):
    def write(content, name="rude.csv", encoding="utf-8"):
        (tmp_path / name).write_text(content, encoding)
        return tmp_path / name

    return write


def keys(store):
    return {one.key for one in list_classifiers(store)} - {"issue_class"}


@pytest.mark.parametrize("flags", [[], ["--classifier", "rude"]], ids=["waiting", "named"])
@pytest.mark.parametrize(
    "texts", [[TOGETHER], [ANSWERS, GOLD], [GOLD, ANSWERS]], ids=["with", "after", "before"]
)
def test_gold_words_mean_the_same_in_any_file_and_order(closecall, store, file, texts, flags):
    for text in texts:
        closecall("import", file(text), *flags)
    gold = {row["trace_id"]: row["gold"] for row in closecall("results", "rude", "--format", "jsonl").rows}
    assert [gold[f"t{at}"] for at in range(len(WORDS))] == ["true"] * len(TRUE_WORDS) + ["false"] * len(
        FALSE_WORDS
    )


def test_a_choice_keeps_words_that_a_noul_would_take_for_sides(closecall, store, file):
    closecall("import", file("id,choice,gold\na,true,passed\nb,maybe,true\n"))
    assert {row["gold"] for row in closecall("results", "--format", "jsonl").rows} == {"passed", "true"}


def test_a_definition_reads_the_same_words(closecall, store, file):
    asked = "key: ok\nkind: noul\nprompt: Done?\ncriteria: {true: Done, false: Not done}\n"
    closecall("add", file(f"{asked}expect: Passed\n", "ok.yaml"))
    assert closecall("classifiers", "ok", "--json").json["expect"] == "true"


@pytest.mark.parametrize(
    ("name", "key"), [("Größe", "grosse"), ("GPT-4.1 mini", "gpt-4_1_mini"), ("质量 v2", "v2_538ca1")]
)
def test_add_and_import_give_a_name_one_key(closecall, store, file, name, key):
    closecall("import", file(f"id,classifier,choice\na,{name},bags\n"))
    closecall("add", file(f"name: {name}\n{ASKED}", "a.yaml"))
    assert keys(store) == {key} == {key_from(name)}


def test_unlike_names_never_share_a_key(closecall, store, file):
    for name in ("质量 v2", "语气 v2", "C++", "c++"):
        closecall("add", file(f"name: {name}\n{ASKED}", "a.yaml"))
    assert len(keys(store)) == 3
    assert "which 'c++' has" in closecall("add", file(f"name: C#\n{ASKED}", "a.yaml"), code=2).err
    closecall("add", file(f"key: c\nname: C#\n{ASKED}", "a.yaml"))
    both = file("id,classifier,choice\na,F#,x\nb,F*,y\n")
    assert "'F#' and 'F*' would both get the key f" in closecall("import", both, code=2).err
    assert (
        "The classifier is named 'f', after 'F#'"
        in closecall("import", file("id,judge,choice\na,F#,x\n")).err
    )


@pytest.mark.parametrize(
    ("label", "encoding", "stated"),
    [
        *((label, "cp1252", False) for label in ("café", "voilà", "niño", "São Paulo", "it’s")),
        ("потерянный багаж", "cp1251", False),
        ("予約を変更したいです", "cp932", False),
        ("größe", "cp850", True),
    ],
)
def test_add_and_import_read_the_same_letters(closecall, store, file, label, encoding, stated):
    flags = ["--encoding", encoding] if stated else []
    closecall("import", file(f"id,text,choice\na,I lost my bag,{label}\n", encoding=encoding), *flags)
    closecall("add", file(f"key: a\nprompt: Which?\noptions: [{label}, other]\n", "a.yaml", encoding), *flags)
    listed = file(f"label,description\n{label},One\nother,The rest\n", "labels.csv", encoding)
    assert closecall("results", "rude", "--format", "jsonl").rows[0]["choice"] == label
    assert label in closecall("classifiers", "a", "--json").json["options"]
    assert label in read_label_list(listed, encoding if stated else None)


def test_a_wrong_encoding_is_refused_alike(closecall, store, file):
    for command, name in (
        ("import", "a.csv"),
        ("add", "a.yaml"),
        ("check", "suite.yaml"),
        ("test", "a.yaml"),
    ):
        saved = file("café", name, "cp1252")
        assert "add --encoding NAME" in closecall(command, saved, "--encoding", "utf-8", code=2).err
        assert "not an encoding" in closecall(command, saved, "--encoding", "rot13", code=2).err


def test_an_accent_far_into_a_file_settles_its_encoding(tmp_path):
    text = "id,text\n" + f"a,{'I lost my bag. ' * 100}\n" * 3_000 + "b,At the café\n"
    assert read(tmp_path, text.encode("cp1252")).traces[-1]["input"] == "At the café"


@pytest.mark.parametrize("written", ["0.029", "0,029", "2.9%", " 2,9 % "])
def test_a_share_is_the_same_in_a_cell_a_trace_file_and_a_definition(closecall, store, file, written):
    closecall("add", file(f"key: a\n{ASKED}minConfidence: {written}\n", "a.yaml"))
    floor = closecall("classifiers", "a", "--json").json["min_confidence"]
    assert floor == cells.share(written) == as_number(written) == 0.029


ROWS = [
    {"id": "a", "label": "x", "confidence": 0.9},
    {"id": "b", "label": "x", "confidence": 0.5, "time": "1/2/26"},
]


def test_the_command_words_notes_problems_and_a_refusal_as_flags(closecall, store, file):
    refused = closecall("import", file(jsonl(*ROWS), "a.jsonl"), "--json", code=2)
    assert any(note.endswith("add --map gold=label.") for note in refused.json["notes"])
    assert refused.json["problems"][0]["reason"].endswith("add --month-first.")
    assert (
        "1 row cannot be imported, so nothing was stored. To import the rest, add --skip-bad." in refused.err
    )


def test_python_words_them_as_keywords(db):
    project = client.open(db)
    with pytest.raises(
        InputError, match=r"(?s)row 2: .*day_first=False.*stored. To import the rest, pass skip_bad=True"
    ):
        project.import_rows(ROWS)
    assert any(note.endswith('pass map={"gold": "label"}.') for note in project.import_rows(ROWS[:1]).notes)


def test_http_words_them_as_fields(store):
    api = create_api()
    api.state.store = store
    http = TestClient(api)
    refused = http.post("/api/results", json={"results": ROWS}).text
    assert "set `day_first` to false" in refused and "To import the rest, set `skip_bad`" in refused
    assert http.post("/api/results", json={"results": ROWS, "day_first": False}).json()["results"] == 2
