"""The figures of the public Jev data sets, through the commands."""

import pytest

# Results, accuracy, ECE10, ECE15, top Brier, full Brier, then kept and wrong at 0.8, 0.9 and 1.
CLINC = {"jev": (1000, 0.9650, 0.0150, 0.0175, 0.0247, None, (923, 11), (880, 10), (618, 3))}
VERSUS = {
    "jev": (200, 0.8700, 0.0767, 0.0764, 0.0997, None, (171, 15), (162, 13), (102, 6)),
    "nano": (200, 0.7950, 0.0515, 0.0664, 0.1206, None, (133, 12), (100, 8), (0, 0)),
    "terra": (200, 0.9150, 0.0642, 0.0679, 0.0706, None, (191, 10), (182, 10), (0, 0)),
}
TICKETS = {
    "tickets_choice": (300, 0.8900, 0.0841, 0.0820, 0.0778, 0.1564, (275, 14), (261, 13), (239, 12)),
    "tickets_score": (300, 0.4467, 0.3062, 0.3254, 0.3447, 0.7360, (96, 54), (17, 1), (0, 0)),
    "tickets_noul": (300, 0.9167, 0.0718, 0.0791, 0.0764, 0.1528, (205, 6), (127, 2), (0, 0)),
}

pytestmark = pytest.mark.usefixtures("store")  # Holding the file open spares each command opening it.


def published(figure):
    return pytest.approx(figure, abs=0.0000501)


def check(closecall, expected):
    reports = {}
    for key, (results, *figures, at_80, at_90, at_100) in expected.items():
        found = [closecall("report", key, "--floor", floor, "--json").json for floor in (0.8, 0.9, 1)]
        report = reports[key] = found[0]
        assert (report["results"], report["errors"], report["labelled"]) == (results, 0, results)
        names = ("accuracy", "ece", "ece_15", "brier", "full_brier")
        assert [report[name] for name in names] == published(figures)
        assert [(each["kept"], each["wrong"]) for each in found] == [at_80, at_90, at_100]
    return list(reports.values())


def test_clinc150(closecall, shared_data):
    path = shared_data / "jev-clinc150" / "decisions.csv"
    closecall("import", path, "--classifier", "jev", "--map", "confidence=jev_confidence")
    (report,) = check(closecall, CLINC)
    assert report["scale"] == "probability"
    assert sum(label["results"] > 0 for label in report["labels"]) == 66

    found = closecall("calibrate", "jev", "--max-error", "0.025", "--apply", "--json").json
    assert (found["labels_used"], found["labels_left_out"], found["applied"]) == (1000, 0, True)
    tagged = closecall("results", "jev", "--low-confidence", "--format", "jsonl").rows
    assert len(tagged) == found["to_review"] == round(1000 * (1 - found["coverage"]))
    at_floor = closecall("report", "jev", "--json").json
    assert at_floor["floor"] == found["floor"]
    assert at_floor["wrong"] / at_floor["kept"] < 0.025 < 1 - at_floor["accuracy"]


def test_jev_and_two_chat_models(closecall, shared_data):
    closecall("import", shared_data / "jev-vs-llms-clinc150" / "results_b1.jsonl")
    reports = check(closecall, VERSUS)
    assert [report["auroc"] for report in reports] == published([0.7341, 0.8161, 0.6697])
    out_of_scope = [label for report in reports for label in report["labels"] if label["label"] == "oos"]
    assert [round(label["recall"], 3) for label in out_of_scope] == [0.714, 0.486, 0.800]
    assert "come from confidence" in closecall("report", "nano", "--explain").out


def test_tickets(closecall, shared_data):
    closecall("import", shared_data / "jev-tickets" / "jev_synth.jsonl", "--classifier", "tickets")
    reports = check(closecall, TICKETS)
    assert [report["log_loss"] for report in reports] == published([0.6973, 1.3307, 0.2751])

    found = closecall("calibrate", "tickets_choice", "--max-error", "0.05", "--apply", "--json").json
    assert (found["floor"], found["no_floor"], found["applied"]) == (None, "out_of_reach", False)
    assert "12 of 239" in found["summary"]
    relaxed = closecall("calibrate", "tickets_choice", "--max-error", found["lowest_error"], "--json").json
    assert relaxed["floor"] is not None

    noul = closecall("calibrate", "tickets_noul", "--max-error", "10%", "--apply", "--json").json
    assert noul["floor"] > 0.5
    assert "likelier side" in noul["scale"]
    assert closecall("results", "tickets_noul", "--low-confidence", "--format", "jsonl").rows == []
