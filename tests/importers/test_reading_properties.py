"""Whatever a file holds, it is read exactly or refused in words."""

import csv
import io
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from closecall.importers.tables import cells
from closecall.model.definitions import KEY_PATTERN, key_from
from closecall.model.errors import InputError
from closecall.model.imports import FIELDS
from support.reading import read

characters = st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\ufeff")
words = (
    st.text(characters | st.sampled_from("\",;\t\n' =|"), min_size=1, max_size=12).map(str.strip).filter(bool)
)
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["noul", "score", "85%"])
    | words
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=4,
)
names = st.sampled_from([*FIELDS, "label", "answers", "p_a", "p_b", "top1", "p1", "name", "other"])


@given(
    st.lists(st.tuples(words, words, words, st.floats(0, 1)), min_size=1, max_size=5), st.sampled_from(",;\t")
)
def test_any_text_survives_a_csv(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "text", "gold", "score"), *rows])
    found = read(tmp_path_factory.getbasetemp(), text.getvalue(), kind="score", mapping={"gold": "gold"})
    texts = [trace["input"] for trace in found.traces]
    assert list(zip(found.column("trace_id"), texts, found.gold, found.column("score"), strict=True)) == rows


@given(st.lists(st.dictionaries(names, values, min_size=1, max_size=6), min_size=1, max_size=4))
def test_any_records_are_read_or_refused(tmp_path_factory, records):
    with suppress(InputError):
        found = read(tmp_path_factory.getbasetemp(), records)
        for result in found.results:
            numbers = [result["confidence"], result["score"], *result["probabilities"].values()]
            assert all(0 <= number <= 1 for number in numbers if number is not None)
            assert result["trace_id"] and KEY_PATTERN.fullmatch(result["classifier"])


@given(st.integers(0, 70), st.binary(max_size=6), st.integers(0, 70))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, at, noise, end):
    whole = b'id,time,probs,choice\na,2026-01-31,"{""x"": 0.9}",x\nb,2026-02-01,,y\n'
    with suppress(InputError):
        assert (
            len(read(tmp_path_factory.getbasetemp(), whole[:at] + noise + whole[max(at, end) :]).results) <= 8
        )


@given(st.integers(0, 10_000))
def test_a_percentage_is_exactly_its_decimal(hundredths):
    decimal = f"{hundredths / 10_000:.4f}"
    spellings = [
        f"{hundredths / 100:.2f}%",
        f"{hundredths / 100:.2f} %".replace(".", ","),
        decimal.replace(".", ","),
    ]
    assert {cells.share(text) for text in spellings} == {float(decimal)}


@given(st.text(characters))
def test_any_name_becomes_a_key(name):
    assert KEY_PATTERN.fullmatch(key_from(name))
    assert key_from(key_from(name)) == key_from(name)
