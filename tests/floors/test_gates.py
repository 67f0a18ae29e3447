import closecall as library
from support.worlds import World


def test_a_least_accuracy_passes_only_when_the_labels_show_it(closecall, store):
    world = World(store)
    ids = world.add(800)
    world.import_gold([name for name in ids if not world.rows[name]["wrong"]][:200])
    unknown = closecall("report", "jev", "--min-accuracy", "50%", "--json", code=2)
    assert (unknown.json["gate"]["status"], unknown.json["gate"]["passed"]) == ("no_estimate", None)
    assert "Not checked" in unknown.err

    world.import_gold(ids)
    accuracy = closecall("report", "jev", "--json").json["accuracy"]
    for least, code, status in [(0.85, 0, "met"), (accuracy - 0.002, 1, "undecided"), (0.97, 1, "missed")]:
        assert (
            closecall("report", "jev", "--min-accuracy", least, "--json", code=code).json["gate"]["status"]
            == status
        )
    assert "not an accuracy" in closecall("report", "jev", "--min-accuracy", "95", code=2).err
    assert library.open().report("jev", min_accuracy="85%").gate
    assert not library.open().report("jev", min_accuracy="97%").gate


def test_a_switch_fails_only_when_the_labels_show_a_loss(closecall, store):
    world = World(store)
    clear, close = world.add(400, rival=0.3), world.add(200, rival=0.085, dataset="close")
    assert "no estimate" in closecall("compare", "jev", "nano", "--fail-if-worse", code=2).err

    world.import_gold(clear + close)
    assert (
        "nano is less accurate than jev" in closecall("compare", "jev", "nano", "--fail-if-worse", code=1).err
    )
    assert closecall("compare", "nano", "jev", "--fail-if-worse", "--json").json["gate"]["status"] == "met"
    assert "no proof" in closecall("compare", "jev", "nano", "--fail-if-worse", "--dataset", "close").err
    assert library.open().compare("jev", "nano", fail_if_worse=True).gate.passed is False
