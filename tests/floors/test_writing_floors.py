import pytest

from closecall.importers.definitions.editing import with_floor
from closecall.model.errors import InputError
from support.worlds import World

PLAIN = "key: jev\nprompt: Café?\noptions: [a, b]"
ONE = "  - key: %s\n    prompt: Which?\n    options:\n      a: |\n        One\n      b: |\n        Two"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_encoding_and_line_ends_stay(encoding, newline):
    def saved(text):
        return ("\ufeff" * (encoding == "utf-16-be") + text).replace("\n", newline).encode(encoding)

    edited = with_floor(saved(f"# Ours\n{PLAIN}  # Two\n\n# End\n"), 0, 0.68)
    assert edited == saved(f"# Ours\n{PLAIN}  # Two\nminConfidence: 0.68\n\n# End\n")


@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        (PLAIN + "@", "", "\nminConfidence: 0.68"),
        ("min_confidence:   @ # By eye\n" + PLAIN, "'80%'", "0.68"),
        ("minConfidence:@\n" + PLAIN, "", " 0.68"),
        (f"```yaml\n{PLAIN}@\n```\n", "", "\nminConfidence: 0.68"),
        (f"classifiers:\n{ONE % 'jev'}@\n\n  # Next\n{ONE % 'other'}\n", "", "\n    minConfidence: 0.68"),
        (f"---\n{PLAIN}@\n---\n{PLAIN.replace('jev', 'other')}\n", "", "\nminConfidence: 0.68"),
        (
            '{\n\t"key": "jev",\n\t"prompt": "😀?",\n\t"options": ["a", "b"]@\n}\n',
            "",
            ',\n\t"minConfidence": 0.68',
        ),
        ('{"minConfidence":@,"key":"jev","prompt":"Which?","options":["a","b"]}', "null", "0.68"),
        ("{key: jev, prompt: Which, options: [a, b]@, }", "", ", minConfidence: 0.68"),
    ],
)
def test_only_the_floor_changes(template, old, new):
    assert with_floor(template.replace("@", old).encode(), 0, 0.68).decode() == template.replace("@", new)


def test_a_floor_that_another_classifier_shares_is_left_alone():
    shared = f"{ONE % 'jev'}\n    minConfidence: &floor 0.5\n{ONE % 'other'}\n    minConfidence: *floor\n"
    for place in (0, 1):
        with pytest.raises(InputError, match="alias"):
            with_floor(shared.encode(), place, 0.68)


def test_the_command_changes_the_file_and_the_database_together_or_neither(closecall, store, tmp_path):
    World(store).add(600, gold=True)
    file, other = tmp_path / "jev.yaml", tmp_path / "other.yaml"
    file.write_text(PLAIN)
    other.write_text("key: jev\nprompt: Which?\noptions: [x, y]")

    assert "add --apply" in closecall("calibrate", "jev", "--write", file, code=2).err
    assert "no single" in closecall("calibrate", "jev", "--per-label", "--apply", "--write", file, code=2).err
    assert "does not ask" in closecall("calibrate", "jev", "--apply", "--write", other, code=2).err
    assert (
        "or written" in closecall("calibrate", "jev", "--max-error", "0.1%", "--apply", "--write", file).err
    )
    assert (file.read_text(), closecall("floor", "jev", "--json").json["floor"]) == (PLAIN, None)

    floor = closecall("calibrate", "jev", "--apply", "--write", file, "--json").json["floor"]
    assert file.read_text() == f"{PLAIN}\nminConfidence: {floor}"
    closecall("add", file)
    assert closecall("floor", "jev", "--json").json["status"] == "proven"
