import random

import pytest

from closecall.model.errors import InputError
from closecall.model.results import ResultFilter
from closecall.store.classifiers.catalog import find_version, list_versions
from closecall.store.results.stored import list_results
from closecall.workflows.builtin.running import finish_builtin, run_builtin
from closecall.workflows.builtin.training import train
from closecall.workflows.data.demo import demo_traces
from support import children, mishaps
from support.seeding import seed
from support.serving import settle, visit

TEXTS = ("My suitcase from flight {} is lost", "A vegan dinner for row {}, please")


def seed_topics(store, names=("luggage", "food"), gold=60, confidence=0.9):
    truth = {str(n): names[n % 2] for n in range(90)}
    seed(
        store,
        [{"id": trace, "input": TEXTS[int(trace) % 2].format(trace)} for trace in truth],
        [{"trace_id": trace, "choice": label, "confidence": confidence} for trace, label in truth.items()],
        [{"trace_id": trace, "question": "jev", "label": truth[trace]} for trace in list(truth)[:gold]],
    )


def misleading(store, **options):
    """Each label is named after the other's topic, so the untrained version is always wrong."""
    seed_topics(store, ("food", "luggage"), **options)
    run_builtin(store, "jev")


def test_a_winner_is_stored_and_graded_on_every_trace(closecall, project_store):
    misleading(project_store, gold=90)
    training = closecall("train", "jev", "--json").json
    assert (training["version"], training["previous_accuracy"], training["accuracy"]) == (2, 0, 1)
    assert 0.5 <= training["majority_accuracy"] < 1
    assert training["learned_from"] == training["held_out"] == 90
    report = closecall("report", "jev_builtin", "--json").json
    assert (report["results"], report["labelled"], report["accuracy"]) == (90, 90, 1)


def test_what_was_learned_is_kept_for_new_traces(store):
    misleading(store)
    train(store, "jev_builtin")
    seed(store, [{"id": "new", "input": "Where is my bag?"}], [{"trace_id": "new", "choice": "food"}])
    run = run_builtin(store, "jev")
    assert (run.version, run.classified) == (2, 1)
    [result] = list_results(store, ResultFilter(classifier="jev_builtin", trace_id="new"), 1)
    assert result.choice == "food"


def test_a_tie_stores_nothing(closecall, project_store):
    seed_topics(project_store)
    closecall("builtin", "jev")
    named, implied = (closecall("train", key, code=1) for key in ("jev_builtin", "jev"))
    assert "No new version" in named.out
    assert implied.err.startswith("jev is not a built-in classifier, so this trains jev_builtin")
    assert "so this trains" not in named.err
    assert len(list_versions(project_store, "jev_builtin")) == 1


def test_learns_only_from_a_teachers_confident_answers(store):
    misleading(store, confidence=0.7)
    with pytest.raises(InputError, match=r"confidence of 0\.8"):
        train(store, "jev_builtin", teacher="jev")
    training = train(store, "jev_builtin", teacher="jev", floor=0.7)
    assert training.wins
    assert training.learned_from == 90


def test_says_how_many_more_labels_it_needs(store):
    misleading(store, gold=6)
    with pytest.raises(InputError, match=r"Review about \d+ more"):
        train(store, "jev_builtin")


def test_only_a_built_in_classifier_trains(store):
    seed_topics(store)
    with pytest.raises(InputError, match="closecall builtin jev"):
        train(store, "jev")


def test_run_and_train_from_the_compare_page(project_store, serve, page):
    seed_topics(project_store, ("food", "luggage"))
    visit(page, serve(), "/compare")
    page.get_by_role("button", name="Run the built-in classifier").click()
    page.get_by_role("tab", name="Train").click()
    page.get_by_role("button", name="Train a new version").click()
    page.get_by_text("jev_builtin@2 is saved").wait_for()
    settle(page)
    assert page.get_by_text("the commonest label").is_visible()
    assert find_version(project_store, "jev_builtin@2").results == 90


def test_a_version_that_is_cut_short_is_not_the_default_until_it_is_finished(store):
    misleading(store)

    def stop(done, total):
        if done == 40 and len(list_versions(store, "jev_builtin")) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(store, "jev", progress=stop)
    assert (find_version(store, "jev_builtin").number, find_version(store, "jev_builtin@2").results) == (
        1,
        40,
    )
    assert finish_builtin(store, "jev_builtin@2").classified == 50
    assert find_version(store, "jev_builtin").number == 2


def test_a_run_goes_on_after_compare_is_left_and_shows_its_progress_on_return(
    project_store, child, page, tmp_path
):
    seed_topics(project_store)
    release = tmp_path / "release"
    server = child(mishaps.with_builtin_held_until, release, children.serve)
    url = server.wait_to_say(r"Closecall is at (\S+) ")[1]
    page.goto(f"{url}/compare")
    page.get_by_role("button", name="Run the built-in classifier").click()
    page.get_by_text("5 of 90").wait_for()
    page.goto(f"{url}/data")
    settle(page)
    page.goto(f"{url}/compare")
    page.get_by_text("5 of 90").wait_for()
    release.touch()
    page.get_by_role("tab", name="Train").wait_for()
    assert find_version(project_store, "jev_builtin").results == 90


def test_an_older_version_is_trained_against_the_one_in_force(store):
    misleading(store, gold=90)
    train(store, "jev_builtin")
    again = train(store, "jev_builtin@1")
    assert (again.previous_version, again.previous_accuracy, again.version) == (2, 1, None)


def test_labels_on_its_mistakes_alone_cannot_show_a_gain(store):
    seed_topics(store, gold=0)
    # A few traces about bags are truly about food, and only those were labelled.
    odd = [str(n) for n in range(100, 145)]
    seed(
        store,
        [{"id": trace, "input": TEXTS[0].format(trace)} for trace in [*odd, *map(str, range(200, 300))]],
        [{"trace_id": trace, "choice": "luggage"} for trace in [*odd, *map(str, range(200, 300))]],
        [{"trace_id": trace, "question": "jev", "label": "food"} for trace in odd],
    )
    run_builtin(store, "jev")
    training = train(store, "jev_builtin")
    assert training.fixes > training.breaks == 0
    assert (training.version, training.standings) == (None, [])
    assert "Label a random sample" in training.summary
    assert "%" not in training.summary


def test_no_trace_is_answered_from_its_own_label(store):
    """Labels that are pure chance cannot be learned, so a gain on them would be a leak."""
    words = sorted(
        {word for trace in demo_traces()[:200] for word in trace.input.lower().split() if word.isalpha()}
    )[:120]
    rows = [
        {"trace_id": word, "question": "jev", "label": random.Random(word).choice(["left", "right"])}
        for word in words
    ]
    seed(
        store,
        [{"id": word, "input": word} for word in words],
        [{"trace_id": row["trace_id"], "choice": row["label"]} for row in rows],
        rows,
    )
    run_builtin(store, "jev")
    assert train(store, "jev").accuracy < 0.65
