"""Alert rules: saving them, checking them, and telling a webhook once when each fires and once when it clears."""

import uuid
from datetime import datetime, timedelta
from urllib.parse import urlencode

from closecall.model.alerts import Alert, AlertEvent, AlertList, AlertStatus, Delivery, Rule
from closecall.model.base import now
from closecall.model.errors import InputError, NotFoundError, StorageError
from closecall.model.references import parse_reference
from closecall.model.trends import Mean
from closecall.store.classifiers.catalog import find_classifier, find_version, list_versions
from closecall.store.engine.location import read_address
from closecall.store.engine.secrets import drop_secret, read_secret, save_secret
from closecall.store.engine.sql import Store
from closecall.store.monitoring import alerts as stored
from closecall.store.selection import check_dataset
from closecall.workflows.monitoring.trends import totals
from closecall.workflows.monitoring.webhooks import (
    TIMEOUT_SECONDS,
    DeliveryError,
    checked_url,
    post,
    slack_message,
)

_USUAL_ADDRESS = "http://127.0.0.1:8501"
_CLAIM = timedelta(seconds=6 * TIMEOUT_SECONDS)
_LONGEST_WAIT_SECONDS = 900
_GIVE_UP_AFTER = timedelta(days=3)


def add_alert(
    store: Store, rule: Rule, webhook: str | None = None, dashboard_url: str | None = None
) -> Alert:
    """`dashboard_url` is where those who read the message can reach the dashboard."""
    _check_urls(webhook, dashboard_url)
    _check_subject(store, rule)
    alert = stored.save_rule(store, rule)
    if webhook:
        change_webhook(store, alert.id, webhook, dashboard_url)
    return stored.find_alert(store, alert.id)


def change_webhook(
    store: Store, alert_id: int, webhook: str | None, dashboard_url: str | None = None
) -> None:
    """None leaves the alert on the Overview page only."""
    _check_urls(webhook, dashboard_url)
    before = stored.find_alert(store, alert_id).secret
    # Not the rule's id, which a restored or recreated database could give to another rule.
    secret = before or f"alert:{uuid.uuid4().hex}"
    if webhook:
        save_secret(store, secret, webhook.strip())
    stored.set_webhook(store, alert_id, secret if webhook else None, dashboard_url and dashboard_url.strip())
    if before and not webhook:
        drop_secret(store, before)


def remove_alert(store: Store, alert_id: int) -> None:
    secret = stored.find_alert(store, alert_id).secret
    stored.delete_rule(store, alert_id)
    if secret:
        drop_secret(store, secret)


def resume_alert(store: Store, alert_id: int) -> Alert:
    """Its messages that were waiting are sent at the next check."""
    return stored.set_alert_paused(store, alert_id, False)


def send_test(store: Store, alert_id: int) -> None:
    alert = stored.find_alert(store, alert_id)
    post(
        _webhook(store, alert),
        slack_message(f"A test from Closecall of the alert on {alert.rule.description}."),
    )


def alert_statuses(store: Store) -> AlertList:
    """Each rule with its figure as it is now."""
    statuses = []
    with store.hold():
        for alert in stored.list_alerts(store):
            _, mean = current_figure(store, alert.rule, now())
            statuses.append(
                AlertStatus(
                    id=alert.id,
                    rule=alert.rule.description,
                    firing=alert.firing,
                    paused=alert.paused,
                    value=mean.value,
                    written=alert.rule.figure.written(mean.value),
                    results=mean.over,
                    webhook=alert.secret is not None,
                    failure=alert.failure,
                )
            )
    return AlertList(alerts=statuses)


def current_figure(store: Store, rule: Rule, at: datetime) -> tuple[str, Mean]:
    """The version that the rule watches, and its figure over the window that ends at `at`."""
    try:
        version = find_version(store, rule.classifier)
        return version.ref, totals(store, rule.scope(version.ref, at), [version], [rule.figure])[version.id][
            0
        ]
    except NotFoundError:  # Its results or dataset have yet to arrive, or were deleted.
        return rule.classifier, Mean()


def check_alerts(store: Store) -> None:
    evaluate_alerts(store)
    _deliver(store)


def evaluate_alerts(store: Store) -> None:
    """Too few results change nothing: a lull in traffic is no evidence that a problem has gone."""
    with store.hold():
        for alert in stored.list_alerts(store):
            at = now()
            ref, mean = current_figure(store, alert.rule, at)
            breached = alert.rule.is_breached(mean)
            if not alert.paused and breached is not None and breached != alert.firing:
                stored.record_change(store, alert.id, breached, ref, mean.total / mean.over, mean.over, at)


def _deliver(store: Store) -> None:
    tried: set[int] = set()
    while due := [event for event in stored.due_events(store, now()) if event.id not in tried]:
        for event in due:
            tried.add(event.id)
            if stored.claim_event(store, event, now() + _CLAIM):
                _attempt(store, event)


def _attempt(store: Store, event: AlertEvent) -> None:
    delivery: Delivery = "delivered"
    failure = None
    try:
        alert = stored.find_alert(store, event.rule)
        text = f"{'Firing' if event.firing else 'Cleared'}: {alert.sentence(event)}"
        key = f"closecall-{event.id}-{event.created_at:%Y%m%d%H%M%S%f}"
        post(_webhook(store, alert), slack_message(text, _link(store, alert, event)), key)
    except (DeliveryError, InputError, StorageError) as error:
        delivery = "given_up" if now() - event.created_at > _GIVE_UP_AFTER else "waiting"
        failure = str(error)
    # The first retry is at the next check, and then the wait doubles.
    wait = min(10 * (2 ** min(event.attempts, 10) - 1), _LONGEST_WAIT_SECONDS)
    stored.record_delivery(store, event.id, delivery, failure, now() + timedelta(seconds=wait))


def _webhook(store: Store, alert: Alert) -> str:
    url = read_secret(store, alert.secret) if alert.secret else None
    if url is None:
        raise InputError("No webhook is saved on this machine for the alert. Enter one in Settings.")
    return url


def _link(store: Store, alert: Alert, event: AlertEvent) -> str:
    address = read_address(store.path)
    base = alert.dashboard_url or (address.url if address else _USUAL_ADDRESS)
    return f"{base.rstrip('/')}/results?{urlencode(alert.results_behind(event).as_query(), doseq=True)}"


def _check_urls(webhook: str | None, dashboard_url: str | None) -> None:
    if webhook:
        checked_url(webhook, "webhook")
    if dashboard_url:
        checked_url(dashboard_url, "dashboard's address")


def _check_subject(store: Store, rule: Rule) -> None:
    """A misspelt name would make a rule that silently never fires."""
    if parse_reference(rule.classifier).is_pinned:
        find_version(store, rule.classifier)
    key = find_classifier(store, parse_reference(rule.classifier).key).key
    labels = dict.fromkeys(label for version in list_versions(store, key) for label in version.labels)
    if rule.figure.metric == "label_share" and labels and rule.figure.subject not in labels:
        some = ", ".join(list(labels)[:20]) + (", …" if len(labels) > 20 else "")
        raise NotFoundError(f"{key} has no label {rule.figure.subject}. Its labels are {some}.")
    if rule.dataset is not None:
        check_dataset(store, rule.dataset)
