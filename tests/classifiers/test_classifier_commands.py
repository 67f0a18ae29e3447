from support.seeding import seed

DESK = (
    "key: desk\nprompt: Which desk?\noptions: [refund, refunds, no]\nmodel: jev-latest\nminConfidence: 80%\n"
)


def test_a_classifier_is_added_printed_edited_and_listed(closecall, store, tmp_path):
    file = tmp_path / "desk.yaml"
    file.write_text(DESK)
    added = closecall("add", file)
    assert added.out == "Published desk@1.\n"
    assert "refund and refunds" in added.err
    assert "alias" in added.err

    file.write_text(closecall("classifiers", "desk").out)
    assert closecall("add", file, "--json").json[0]["is_new"] is False
    file.write_text(DESK.replace("Which", "What"))
    assert "- prompt: Which desk?\n+ prompt: What desk?" in closecall("add", file).out
    assert "Which desk?" in closecall("classifiers", "desk@1").out
    listed = closecall("classifiers", "--json").json
    assert [(one["key"], one["versions"], one["floor"]) for one in listed] == [
        ("desk", 2, 0.8),
        ("issue_class", 0, None),
    ]

    assert "--yes" in closecall("relabel", "desk", "refunds", "refund", "--merge", code=2).err
    assert "Published desk@3" in closecall("relabel", "desk", "refunds", "refund", "--merge", "--yes").out


def test_one_bad_file_adds_nothing(closecall, store, tmp_path):
    (tmp_path / "good.yaml").write_text(DESK)
    (tmp_path / "bad.yaml").write_text("key: help\nkind: score\nprompt: How?\nlevels: [bad, good]")
    assert "bad.yaml: levels:" in closecall("add", tmp_path / "good.yaml", tmp_path / "bad.yaml", code=2).err
    assert "desk" not in closecall("classifiers").out


def test_failure_modes_are_edited_from_the_command_line(closecall, store):
    closecall("modes", "add", "slow", "Took long.")
    closecall("modes", "edit", "slow", "Kept the user waiting.")
    closecall("relabel", "issue_class", "slow", "too_slow")
    closecall("modes", "retire", "too_slow")
    last = closecall("modes", "--json").json[-1]
    assert last == {"name": "too_slow", "definition": "Kept the user waiting.", "retired": True}


def test_the_list_counts_one_versions_results(closecall, store):
    for version, traces in {1: "abc", 2: "ab"}.items():
        seed(store, results=[{"trace_id": one, "choice": "x", "version": version} for one in traces])
    assert "2 from v2" in closecall("classifiers").out
    jev = closecall("classifiers", "--json").json[0]
    assert (jev["results"], jev["default_version"], jev["default_version_results"]) == (5, 2, 2)
