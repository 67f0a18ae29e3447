import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from closecall.importers.definitions.classifiers import parse_definitions, read_definitions, to_yaml
from closecall.importers.definitions.label_lists import lines_of, options_in
from closecall.model.definitions import Definition
from closecall.model.errors import InputError

CLEAN = """\
key: routed
prompt: Which desk should take this message?
options:
  baggage: Lost, late or damaged bags
  café: null
expect: baggage
minConfidence: 0.85
timeoutMs: 20000
"""
ROUTED = Definition(
    key="routed",
    prompt="Which desk should take this message?",
    options={"baggage": "Lost, late or damaged bags", "café": None},
    expect="baggage",
    min_confidence=0.85,
    timeout_ms=20_000,
)
OPTIONS = "  baggage: Lost, late or damaged bags\n  café: null"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("cp1252"),
        f"---\n{CLEAN}---\n",
        f"```yaml\n{CLEAN}```\n".replace("\n", "\r\n"),
        CLEAN.replace(": ", ":\xa0").replace("  ", "\xa0\xa0"),
        CLEAN.replace("0.85", "85%").replace("20000", "20,000"),
        CLEAN.replace("0.85", "0,85").replace("20000", "20s"),
        CLEAN.replace("minConfidence", "Min confidence").replace("expect", "Expected"),
        CLEAN.replace(OPTIONS, "- baggage: Lost, late or damaged bags\n- café"),
        CLEAN.replace(OPTIONS, '- {name: baggage, definition: "Lost, late or damaged bags"}\n- name: café'),
        json.dumps(ROUTED.model_dump(), indent="\t").encode("utf-8-sig"),
        json.dumps(ROUTED.model_dump())[:-1] + ",}",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_definition(content):
    assert parse_definitions(content) == [ROUTED]


@pytest.mark.parametrize("form", ["[{}]", "{{{}}}"])
def test_labels_stay_as_typed(form):
    labels = ["yes", "no", "1.10", "007", "true", "null", "1e3", "2026-01-02"]
    [definition] = parse_definitions(
        f"key: a\nprompt: b\nexpect: 007\noptions: {form.format(', '.join(labels))}"
    )
    assert (list(definition.options), definition.expect) == (labels, "007")


def test_json_numbers_stay_as_typed():
    [definition] = parse_definitions(
        '{"key": "a", "prompt": "b", "options": [1.10, true, 2], "expect": 1.10}'
    )
    assert (list(definition.options), definition.expect) == (["1.10", "true", "2"], "1.10")


def test_several_definitions_of_every_kind():
    noul, score, anpord = parse_definitions(
        "key: rude\nkind: noul\nprompt: Rude?\ncriteria: {True: Hostile, no: Civil}\nexpect: No\n---\n"
        "- {key: help, prompt: Helpful, levels: [1, 2, 'Good': all done]}\n"
        "- {kind: classifier, name: Picked a queue, model: jev-latest, prompt: Which, options: [a, b]}\n"
    )
    assert (noul.criteria, noul.expect) == ({"true": "Hostile", "false": "Civil"}, "false")
    assert (score.kind, score.levels) == ("score", ["1", "2", "Good: all done"])
    assert (anpord.key, anpord.name, anpord.kind) == ("picked_a_queue", "Picked a queue", "choice")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no classifier"),
        ("just words", "set of fields"),
        (CLEAN + "expect: café\n", "line 9: 'expect' is given twice"),
        (CLEAN + "min_confidence: 0.5\n", "given twice"),
        ('{"key": "a", "options": {"x": null, "x": "y"}}', "'x' is given twice"),
        ("key: a\nprompt: b\noptions: [x, y, x]", "'x' is given twice"),
        ("key: a\nprompt: b\noptions: {bags: Lost, late or damaged, seats: }", "quote text"),
        (CLEAN.replace("  ", "\t"), "tabs"),
        (CLEAN.replace("Which desk", "Decide: which desk"), "line 2: a colon"),
        (CLEAN.replace("0.85", "85"), "0.8 for 80%"),
        (CLEAN + "expects: a\n", "expects: not a known field"),
        (CLEAN + "taxonomy: true\n", "failure modes"),
        (f"{CLEAN}---\n{CLEAN}", "classifier 2: the key routed is used twice"),
        ("- {key: a, prompt: b, options: [x]}\n- {key: c}", "(?s)classifier 1: options.*classifier 2: "),
        ("\n```\n{key: a, prompt: Which desk?, options: [x, y]}\n```", "line 3: .*question mark in quotes"),
        ("cases: []", "closecall check"),
        ('{"key": "\\ud800"}', "half of"),
        (BOMB, "too large"),
        ("a: &a [*a]", "refers to itself"),
        ("[" * 5000, "nested"),
        (b"PK\x03\x04\x00\x00", "text"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_fault_is_named(content, message):
    with pytest.raises(InputError, match=message):
        parse_definitions(content)


def test_a_syntax_error_does_not_quote_a_credential():
    with pytest.raises(InputError) as error:
        parse_definitions('key: a\napi_key: "hunter2\nprompt: b')
    assert "hunter2" not in str(error.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: cannot be read"):
        read_definitions(tmp_path / "absent.yaml")


texts = (
    st.text(min_size=1, max_size=12)
    | st.sampled_from(["null", "~", "no", "0.10", "<<", "a\x85b", "a\n\xa0b"])
).filter(lambda text: text == text.strip() and "\r\n" not in text)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    prompt=texts,
    options=st.dictionaries(texts, st.none() | texts, min_size=2, max_size=4),
    floor=st.floats(0, 1),
)
def test_written_yaml_reads_back_the_same(prompt, options, floor):
    definition = Definition(
        key="007", prompt=prompt, options=options, expect=next(iter(options)), min_confidence=floor
    )
    [again] = parse_definitions(to_yaml(definition).encode())
    assert (again, again.fingerprint) == (definition, definition.fingerprint)


def test_the_editors_lines_keep_unedited_options_exactly():
    before = {"re: fund": "Money\nback", "10:30": None}
    assert options_in(lines_of(before) + "\n\nnew: A: b\r\npasted\tFrom a sheet", before) == [
        {"name": "re: fund", "description": "Money\nback"},
        {"name": "10:30", "description": None},
        {"name": "new", "description": "A: b"},
        {"name": "pasted", "description": "From a sheet"},
    ]
