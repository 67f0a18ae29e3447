from datetime import UTC, datetime, timedelta

import pytest

from closecall.model import values
from closecall.model.classifiers import parse_reference
from closecall.model.errors import InputError
from closecall.model.values import parse_cut_off, parse_duration, parse_moment, parse_share


@pytest.fixture
def new_years_eve(monkeypatch):
    monkeypatch.setattr(values, "now", lambda: datetime(2026, 12, 31, 12, tzinfo=UTC))


@pytest.mark.parametrize("written", [0.029, "0.029", "0,029", "2.9%", "2,9 %", " .029 ", "2.9e-2"])
def test_a_share_is_the_same_double_however_it_is_typed(written):
    assert parse_share(written, "a floor") == 0.029


@pytest.mark.parametrize(
    "written", ["80", "-1%", "nan", "inf", "", "%", "1e999999999", "0_1", "high", "1,2,3"]
)
def test_what_is_not_a_share_is_refused_with_an_example(written):
    with pytest.raises(InputError, match=r"is not a floor.*80%"):
        parse_share(written, "a floor")


@pytest.mark.parametrize(
    ("written", "day"),
    [("6mo", "2026-06-30"), ("6 months ago", "2026-06-30"), ("1y", "2025-12-31"), ("2W", "2026-12-17")],
)
def test_ages_follow_the_calendar(new_years_eve, written, day):
    assert parse_moment(written) == parse_cut_off(written) == datetime.fromisoformat(f"{day}T12:00Z")


def test_a_bare_m_is_minutes_except_in_a_deletion():
    assert parse_duration("6m") == parse_duration("6min") == timedelta(minutes=6)
    with pytest.raises(InputError, match="6min or 6mo"):
        parse_cut_off("6m")


@pytest.mark.parametrize(
    "written", ["6M", "6ms", "6", "d", "999999999y", "3 fortnights", "0001-01-01T00:00+10:00"]
)
def test_an_unclear_time_is_refused(written):
    for parse in (parse_duration, parse_moment, parse_cut_off):
        with pytest.raises(InputError, match="Write"):
            parse(written)


def test_a_reference_names_a_key_and_perhaps_a_version():
    assert parse_reference("jev") == ("jev", None)
    assert parse_reference("jev@2") == ("jev", 2)
    with pytest.raises(InputError, match="as in jev@2"):
        parse_reference("jev@latest")
