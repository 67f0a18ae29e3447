import itertools
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest

import closecall as package
from closecall.model.base import now
from closecall.model.monitoring import Figure, Mean, Rule
from closecall.store.engine.secrets import secrets_path
from closecall.store.monitoring.alerts import list_alerts
from closecall.workflows.data.deleting import undo_import
from closecall.workflows.monitoring import alerts
from closecall.workflows.monitoring.alerts import add_alert, change_webhook, check_alerts
from closecall.workflows.samples import progress
from support.fake_webhook import TOKEN, fake_webhook
from support.seeding import seed
from support.worlds import DECEMBER, OCTOBER, World

_ids = itertools.count()


@pytest.fixture
def hook():
    with fake_webhook() as running:
        yield running


@pytest.fixture
def later(monkeypatch):
    def move(**length):
        monkeypatch.setattr(alerts, "now", lambda: now() + timedelta(**length))

    return move


def answer(store, label, count, **fields):
    seed(store, results=[{"trace_id": str(next(_ids)), "choice": label, **fields} for _ in range(count)])


def rule(label="bad", **fields):
    figure = Figure(metric="label_share", subject=label)
    usual = {
        "classifier": "jev",
        "direction": "above",
        "threshold": 0.5,
        "window_minutes": 60,
        "min_count": 4,
    }
    return Rule(figure=figure, **usual | fields)


def heard(hook):
    return [message["text"].partition(":")[0] for message in hook.taken]


def test_once_when_it_fires_and_once_when_it_clears(project_store, hook):
    store = project_store  # It closes the file between operations, as a restart would.
    answer(store, "bad", 3)
    add_alert(store, rule(), hook.url, "https://evals.example/")
    check_alerts(store)
    assert heard(hook) == []

    answer(store, "good", 1)
    check_alerts(store)
    check_alerts(store)
    sentence, link = hook.taken[0]["text"].split("\n")
    assert sentence == "Firing: jev: the share of “bad” is 75.0%, above 50.0% (4 results in the last hour)."
    url = urlsplit(re.fullmatch(r"<(.*)\|Open the traces>", link)[1])
    query = parse_qs(url.query)
    assert (url.netloc, url.path) == ("evals.example", "/results")
    assert (query["classifier"], query["labels"]) == (["jev@1"], ["bad"])

    answer(store, "good", 2)
    check_alerts(store)
    check_alerts(store)
    assert heard(hook) == ["Firing", "Cleared"]


@pytest.mark.parametrize(
    ("left", "said"),
    [
        (4, "the share of “bad” is 0.0%, no longer above 50.0%"),
        (1, "too few results are left to check this rule"),
    ],
)
def test_an_undo_that_clears_an_alert_tells_its_webhook(store, hook, left, said):
    answer(store, "good", left)
    package.open(store.path).import_rows(
        [{"id": f"bad{n}", "choice": "bad"} for n in range(9)], classifier="jev"
    )
    add_alert(store, rule(), hook.url)
    check_alerts(store)
    undo_import(store, 1)
    assert not list_alerts(store)[0].firing
    check_alerts(store)
    check_alerts(store)
    assert heard(hook) == ["Firing", "Cleared"]
    assert said in hook.taken[1]["text"]


def test_checks_at_the_same_time_post_once(store, hook):
    answer(store, "bad", 4)
    add_alert(store, rule(), hook.url)
    add_alert(store, rule(), hook.url)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_alerts, [store] * 4))
    assert heard(hook) == ["Firing"]


def test_a_second_webhook_on_a_rule_is_told_too(store, hook):
    answer(store, "bad", 4)
    with fake_webhook() as other:
        ids = [
            add_alert(store, rule(), url).id for url in (None, hook.url, other.url, hook.url, other.url, None)
        ]
        check_alerts(store)
        assert (ids, heard(hook), heard(other)) == ([1, 1, 2, 1, 2, 1], ["Firing"], ["Firing"])


def test_failed_deliveries_are_retried_in_order_and_leak_nothing(store, hook, later, caplog):
    caplog.set_level(logging.DEBUG)
    answer(store, "bad", 4)
    add_alert(store, rule(), hook.url)
    hook.statuses += [500, 429]
    check_alerts(store)
    answer(store, "good", 9)
    check_alerts(store)
    [alert] = list_alerts(store)
    assert (heard(hook), alert.failure) == ([], "The webhook answered with status 429.")

    later(minutes=1)
    check_alerts(store)
    check_alerts(store)
    assert heard(hook) == ["Firing", "Cleared"]
    assert hook.keys[0] == hook.keys[1] == hook.keys[2] != hook.keys[3]
    assert list_alerts(store)[0].failure is None
    assert TOKEN not in caplog.text + alert.model_dump_json()


def test_a_message_is_given_up_after_three_days_until_the_webhook_is_mended(store, hook, later):
    answer(store, "bad", 4)
    with fake_webhook() as gone:
        alert = add_alert(store, rule(), gone.url)
    check_alerts(store)
    later(days=4)
    check_alerts(store)
    [stuck] = list_alerts(store)
    assert stuck.firing, "an empty window is no evidence that the problem has gone"
    assert stuck.last_event.delivery == "given_up"
    assert stuck.failure == "The webhook could not be reached. Check its URL and the network."
    change_webhook(store, alert.id, hook.url)
    check_alerts(store)
    assert heard(hook) == ["Firing"]


def test_only_the_newest_version_and_the_window_count(store):
    answer(store, "bad", 9, version=1)
    answer(store, "good", 4, version=2)
    old = [{"id": f"old{n}", "input": "Hi", "timestamp": now() - timedelta(minutes=61)} for n in range(9)]
    seed(store, old, [{"trace_id": trace["id"], "choice": "bad", "version": 2} for trace in old])
    for watched in (rule(), rule(classifier="jev@1"), rule(window_minutes=120)):
        add_alert(store, watched)
    check_alerts(store)
    assert [alert.firing for alert in list_alerts(store)] == [False, True, True]


def test_a_figure_at_the_threshold_is_fine():
    seven_tenths = Mean(sum([0.7] * 30), 30)
    assert [rule(direction=side, threshold=0.7).is_breached(seven_tenths) for side in ("above", "below")] == [
        False
    ] * 2


def test_a_label_stays_text_in_slack():
    message = alerts.slack_message("<!channel> & <http://127.0.0.1|x>\n*bold* @here")
    assert message["text"] == "&lt;!channel&gt; &amp; &lt;http://127.0.0.1|x&gt; *bold* @\N{WORD JOINER}here"
    assert (message["mrkdwn"], message["parse"]) == (False, "none")


def test_the_commands(closecall, project_store, hook, monkeypatch, db):
    answer(project_store, None, 20, error="timed out")
    monkeypatch.setenv("HOOK", hook.url)
    added = closecall(
        "alerts", "add", "jev", "error_share", "--above", "5%", "--window", "2h", "--webhook-env", "HOOK"
    )
    assert "error share above 5.0% over the last 2 hours, on at least 20 results" in added.err
    [status] = closecall("alerts", "check", "--json", code=1).json["alerts"]
    assert (status["firing"], status["value"], status["results"], heard(hook)) == (True, 1, 20, ["Firing"])
    listed = closecall("alerts", "list").out
    assert "100.0%" in listed
    assert TOKEN not in listed
    holding = [
        path for path in db.parent.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()
    ]
    assert holding == [secrets_path(project_store)]
    closecall("alerts", "remove", status["id"])
    assert TOKEN not in secrets_path(project_store).read_text()
    assert closecall("alerts", "check", "--json").json == {"alerts": []}


def test_rules_that_could_not_work_are_refused(closecall, store, monkeypatch):
    answer(store, "good", 1)
    monkeypatch.setenv("HOOK", f"127.0.0.1/{TOKEN}")
    for arguments, advice in [
        ("jev error_share --above 20", "write 20% or 0.2"),
        ("jev error_share --below 0", "could not fire"),
        ("jev error_share", "either above or below"),
        ("jev errors --above 1%", "The figure must be"),
        ("jev label_share --above 1%", "needs a label"),
        ("jev label_share=god --above 1%", "Its labels are good"),
        ("jav score --below 0.5", "Did you mean jev?"),
        ("jev score --below 0.5 --window soon", "30min, 12h, 7d"),
        ("jev score --below 0.5 --dataset prod", "no dataset called prod"),
        ("jev score --below 0.5 --webhook-env HOOK", "whole URL"),
        (f"jev score --below 0.5 --webhook-env http://127.0.0.1/{TOKEN}", "name of an environment variable"),
    ]:
        error = closecall("alerts", "add", *arguments.split(), code=2).err
        assert advice in error and TOKEN not in error
    assert list_alerts(store) == []


def test_a_broken_floor_and_an_overdue_sample_each_fire_and_clear(store, hook, closecall, monkeypatch):
    world = World(store)
    world.add(300, gold=True, start=OCTOBER)
    closecall("calibrate", "jev", "--apply")
    monkeypatch.setenv("HOOK", hook.url)
    for trouble in ("floor_broken", "sample_overdue"):
        closecall("alerts", "add", "jev", trouble, "--webhook-env", "HOOK")
    world.add(300, error=0.4, start=DECEMBER)
    watch = world.sample(size=60, every="7d")
    closecall("alerts", "check")

    monkeypatch.setattr(progress, "now", lambda: now() + timedelta(days=8))
    closecall("alerts", "check", code=1)
    world.label(watch)
    closecall("alerts", "check", code=1)
    closecall("floor", "jev", "--clear")
    closecall("alerts", "check")
    assert [re.split(r"\. |\.\n", message["text"])[0] for message in hook.taken] == [
        "Firing: jev: a sample of the watch is overdue",
        "Firing: jev: the floor is broken",
        "Cleared: jev: no sample is overdue",
        "Cleared: jev: the floor is no longer broken",
    ]
    assert "/calibrate?classifier=jev" in hook.taken[1]["text"]
    assert "no threshold" in closecall("alerts", "add", "jev", "floor_broken", "--above", "5%", code=2).err


def test_a_webhook_may_ask_for_a_wait_or_say_that_it_is_gone(store, hook, later):
    answer(store, "bad", 4)
    add_alert(store, rule(), hook.url)
    hook.statuses, hook.retry_after = [429, 410], "1800"
    for minutes, posts in ((0, 1), (20, 1), (31, 2), (59, 2)):
        later(minutes=minutes)
        check_alerts(store)
        assert len(hook.keys) == posts
    [alert] = list_alerts(store)
    assert (alert.last_event.delivery, "no longer exists" in alert.failure) == ("given_up", True)


def test_the_status_names_an_undelivered_message_until_it_arrives(store, hook, closecall):
    def attention():
        return {one["kind"]: one for one in closecall("status", "--json", code=None).json["attention"]}

    answer(store, "bad", 4)
    add_alert(store, rule(), hook.url)
    hook.statuses += [500]
    check_alerts(store)
    found = attention()
    assert list(found) == ["firing", "undelivered"]
    assert found["undelivered"]["why"] == "The webhook answered with status 500."
    assert found["undelivered"]["next"] == "To try its webhook, run `closecall alerts test 1`."
    check_alerts(store)
    assert list(attention()) == ["firing"]

    answer(store, "good", 9)
    hook.statuses += [410]
    check_alerts(store)
    assert list(attention()) == ["undelivered"]
    with fake_webhook() as other:
        change_webhook(store, 1, other.url)
    assert attention() == {}
