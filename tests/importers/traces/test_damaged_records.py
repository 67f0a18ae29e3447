"""Whatever is wrong with a record, the outcome is rows that can be stored or a problem."""

import copy
import json

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from closecall.importers.traces import FORMATS, detect
from closecall.model.imports import LABEL_ROWS, RESULT_ROWS, trace_rows
from support.trace_examples import EXAMPLES, read

SCORE = {"traceId": "t", "name": "n", "dataType": "NUMERIC", "value": 1, "timestamp": 1.79e9, "source": "API"}
DECISION = {"typesafe": {"confidence": 1, "probabilities": {"a": 1}}}
ROOT_CAUSE = {"failures": [{"failure_id": 1, "failure_category": "x"}], "root_cause": {"failure_id": 1}}
FILES = [
    *(records for _, records in EXAMPLES.values()),
    [SCORE | {"metadata": DECISION}],
    [{"session_id": "s", "agent_id": "a", "scores": {"calm": 0.5}, "reasoning": "x", "duration_ms": 3}],
    [{"trajectory_id": 2, **ROOT_CAUSE}],
]
ODD_TEXT = [
    "",
    "\ud83d",
    "[",
    "[{'a'",
    "{}",
    '"x"',
    "1e999",
    "9999-12-31T23:59:59-23:00",
    "tool",
    "²",
    "x" * 1200,
]
LEAVES = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(ODD_TEXT) | st.text(max_size=5)
)
KEYS = st.sampled_from(
    ["type", "role", "content", "id", "name", "value", "kwargs", "messages", "data", "\ud83d"]
)
JUNK = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=5
)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def check_storable(form, records):
    detect(records)
    found = list(form.read(enumerate(records, 1), "default"))
    rows = trace_rows((item.line, item.trace) for item in found if item.trace)
    for text in filter(None, rows["metadata"].to_pylist()):
        json.dumps(json.loads(text), allow_nan=False)
    results = pa.Table.from_pylist([item.result for item in found if item.result], schema=RESULT_ROWS)
    labels = pa.Table.from_pylist([item.label for item in found if item.label], schema=LABEL_ROWS)
    assert results["trace_id"].null_count == labels["trace_id"].null_count == labels["label"].null_count == 0
    assert all(score is None or 0 <= score <= 1 for score in results["score"].to_pylist())


@settings(max_examples=200)
@given(st.sampled_from(FILES), st.lists(st.tuples(st.integers(0, 999), JUNK), min_size=1, max_size=4))
def test_damage_anywhere_in_a_file(original, damage):
    records = copy.deepcopy(original)
    for place, junk in damage:
        choices = list(places(records))
        container, key = choices[place % len(choices)]
        container[key] = junk
    check_storable(detect(original), records)


def test_a_record_of_any_other_format():
    for form in FORMATS:
        check_storable(form, [record for records in FILES for record in records])


def test_deep_nesting_is_a_problem():
    deep = []
    for _ in range(5000):
        deep = [{"type": "text", "content": deep}]
    [found] = read([{"messages": [{"role": "user", "content": deep}]}])
    assert "nested" in found.problem
