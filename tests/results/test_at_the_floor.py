"""A confidence that is a rounding error under the floor passes it, and one that is really under never looks level."""

from closecall.model.values import floor_text, rounded_down

FILE = "id,choice,expected,confidence,min_confidence\na,x,x,0.8099999999999999,0.81\nb,x,x,0.809,0.81\nc,y,,0.699,\n"


def test_outcome_tag_and_table_agree(closecall, store, tmp_path):
    (tmp_path / "desk.csv").write_text(FILE)
    closecall("import", tmp_path / "desk.csv")
    rows = closecall("results", "desk", "--format", "jsonl").rows
    assert sorted((row["trace_id"], row["outcome"], row["low_confidence"]) for row in rows) == [
        ("a", "pass", False),
        ("b", "weak", True),
        ("c", "classified", True),
    ]
    table = closecall("results", "desk").out
    assert "0.80 low" in table and "0.69 low" in table and "0.81 low" not in table


def test_a_number_with_two_decimals_is_shown_as_it_is():
    assert all(rounded_down(n / 100) == floor_text(n / 100) == f"{n / 100:.2f}" for n in range(101))
    assert floor_text(0.695) == "0.695"
