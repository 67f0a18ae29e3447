"""Alert rules: saving them, checking them, and telling a webhook once when each fires and once when it clears."""

import html
import logging
import re
import threading
import uuid
from datetime import datetime, timedelta
from urllib.parse import urlencode

import httpx

from closecall.engines.failures import retry_after
from closecall.model.base import now
from closecall.model.classifiers import Floor, parse_reference
from closecall.model.errors import ClosecallError, InputError, NotFoundError, StorageError
from closecall.model.monitoring import (
    Alert,
    AlertEvent,
    AlertList,
    AlertStatus,
    AnyRule,
    Delivery,
    FloorRule,
    Mean,
    Reading,
)
from closecall.store.classifiers.catalog import find_classifier, find_version, list_versions
from closecall.store.decide import count_from_other_models
from closecall.store.engine.location import read_address
from closecall.store.engine.secrets import drop_secret, read_secret, save_secret
from closecall.store.engine.sql import Store
from closecall.store.monitoring import alerts as stored
from closecall.store.selection import check_dataset
from closecall.workflows.monitoring.trends import totals
from closecall.workflows.samples.watch import overdue_samples

TIMEOUT_SECONDS = 10

_MENTION = re.compile(r"@(?=\w)")


class DeliveryError(ClosecallError):
    """The webhook did not take the message."""

    retry_after: float | None = None  # The seconds that it asked us to wait.
    is_gone = False


def checked_url(text: str, name: str) -> str:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and not re.search(r"[\s<>|]", text.strip()):
            return text.strip()
    except (httpx.InvalidURL, ValueError):
        pass
    raise InputError(f"The {name} must be a whole URL that starts with https:// or http://.")


def slack_message(text: str, link: str | None = None) -> dict[str, object]:
    """Build a Slack message in which no mention, link or emphasis in `text` takes effect."""
    literal = _MENTION.sub("@\N{WORD JOINER}", html.escape(" ".join(text.split()), quote=False))
    ending = f"\n<{link}|Open the traces>" if link else ""
    return {"text": literal + ending, "mrkdwn": False, "parse": "none", "unfurl_links": False}


def post(url: str, message: dict[str, object], idempotency_key: str | None = None) -> None:
    thread = threading.get_ident()

    def is_from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    request_log = logging.getLogger("httpx")  # It writes out the URL of every request.
    request_log.addFilter(is_from_another_thread)
    try:
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        with httpx.stream("POST", url, json=message, headers=headers, timeout=TIMEOUT_SECONDS) as reply:
            if not reply.is_success:
                advice = " Check its URL." if reply.status_code < 500 and reply.status_code != 429 else ""
                advice = (
                    " It no longer exists. Enter another in Settings." if reply.status_code == 410 else advice
                )
                error = DeliveryError(f"The webhook answered with status {reply.status_code}.{advice}")
                error.retry_after, error.is_gone = retry_after(reply.headers), reply.status_code == 410
                raise error
    except httpx.TimeoutException:
        raise DeliveryError(f"The webhook did not answer within {TIMEOUT_SECONDS} seconds.") from None
    except (httpx.HTTPError, UnicodeError):
        raise DeliveryError("The webhook could not be reached. Check its URL and the network.") from None
    finally:
        request_log.removeFilter(is_from_another_thread)


_log = logging.getLogger(__name__)
_USUAL_ADDRESS = "http://127.0.0.1:8501"
_CLAIM = timedelta(seconds=6 * TIMEOUT_SECONDS)
_LONGEST_WAIT_SECONDS = 900
_GIVE_UP_AFTER = timedelta(days=3)
_TOO_FEW_LEFT = "too_few_left"


def add_alert(
    store: Store, rule: AnyRule, webhook: str | None = None, dashboard_url: str | None = None
) -> Alert:
    """Save an alert. `dashboard_url` is where those who read its messages can reach the dashboard.

    The same rule with another webhook is another alert, so that both are told.
    """
    _check_urls(webhook, dashboard_url)
    _check_subject(store, rule)
    urls = {
        one.id: one.secret and read_secret(store, one.secret)
        for one in stored.list_alerts(store)
        if one.rule == rule
    }
    wanted = (webhook or "").strip()
    fitting = {wanted} if wanted in urls.values() else {None}
    alert = stored.save_rule(store, rule, [one for one, url in urls.items() if wanted and url not in fitting])
    if webhook:
        change_webhook(store, alert.id, webhook, dashboard_url)
    return stored.find_alert(store, alert.id)


def change_webhook(
    store: Store, alert_id: int, webhook: str | None, dashboard_url: str | None = None
) -> None:
    """Give an alert another webhook. With None, the alert shows on the Overview page only."""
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
    """Resume a paused alert. Its waiting messages are sent at the next check."""
    return stored.set_alert_paused(store, alert_id, False)


def send_test(store: Store, alert_id: int) -> None:
    alert = stored.find_alert(store, alert_id)
    post(
        _webhook(store, alert),
        slack_message(f"A test from Closecall of the alert on {alert.rule.description}."),
    )


def alert_statuses(store: Store) -> AlertList:
    """Return each alert with its figure as it is now."""
    statuses = []
    with store.hold():
        for alert in stored.list_alerts(store):
            _, mean, _, state = read_rule(store, alert.rule, now())
            statuses.append(
                AlertStatus(
                    id=alert.id,
                    rule=alert.rule.description,
                    firing=alert.firing,
                    paused=alert.paused,
                    value=mean.value,
                    written=state.replace("_", " ") if state else alert.rule.written(mean),
                    results=mean.over,
                    webhook=alert.secret is not None,
                    failure=alert.failure,
                )
            )
    return AlertList(alerts=statuses)


def read_rule(store: Store, rule: AnyRule, at: datetime) -> Reading:
    """Work out a rule's figure over the window that ends at `at`, and whether it breaches the rule."""
    try:
        if isinstance(rule, FloorRule):
            return _read_trouble(store, rule)
        is_pinned = parse_reference(rule.classifier).is_pinned
        version = find_version(
            store, rule.classifier if is_pinned else find_classifier(store, rule.classifier).production_ref
        )
        (mean,) = totals(store, rule.scope(version.ref, at), [version], [rule.figure])[version.id]
        return Reading(version.ref, mean, rule.is_breached(mean))
    except NotFoundError:  # Its results or dataset have yet to arrive, or were deleted.
        return Reading(rule.classifier, Mean(), None)


def _read_trouble(store: Store, rule: FloorRule) -> Reading:
    if rule.trouble == "sample_overdue":
        late = len(overdue_samples(store, rule.classifier))
        return Reading(rule.classifier, Mean(late, late), late > 0)
    floor = find_classifier(store, rule.classifier).floor
    mean = next((Mean(one.wrong, one.labelled) for one in floor.breaks), Mean()) if floor else Mean()
    if rule.trouble == "floor_broken":
        return Reading(rule.classifier, mean, floor is not None and floor.status == "broken")
    if floor is None:
        return Reading(rule.classifier, mean, False, "no floor")
    if floor.status in ("proven", "by_hand") and (others := from_other_models(store, floor)):
        return Reading(rule.classifier, Mean(others, others), True, "other_model")
    return Reading(rule.classifier, mean, floor.status not in ("proven", "by_hand"), floor.status)


def from_other_models(store: Store, floor: Floor) -> int:
    """Count the last day's traces that went to review because another model than the floor's answered them."""
    return count_from_other_models(store, floor, now() - timedelta(days=1))


def check_alerts(store: Store) -> None:
    evaluate_alerts(store)
    _deliver(store)


def evaluate_alerts(store: Store) -> None:
    """Record which alerts have fired or cleared. Too few results change nothing, as a lull is no evidence."""
    with store.hold():
        for alert in stored.list_alerts(store):
            at = now()
            ref, mean, breached, state = read_rule(store, alert.rule, at)
            is_other_trouble = breached and alert.last_event and alert.last_event.state != state
            if not alert.paused and breached is not None and (breached != alert.firing or is_other_trouble):
                stored.record_change(store, alert.id, breached, ref, mean.value or 0, mean.over, at, state)
                _log.info("Alert %s %s.", alert.id, "is firing" if breached else "has cleared")


def clear_unless_breached(store: Store, alert: Alert) -> None:
    """Clear a firing alert after data was removed, even if too few results are left to measure."""
    at = now()
    ref, mean, breached, state = read_rule(store, alert.rule, at)
    if not breached:
        state = _TOO_FEW_LEFT if breached is None else state
        stored.record_change(store, alert.id, False, ref, mean.value or 0, mean.over, at, state)


def _deliver(store: Store) -> None:
    tried: set[int] = set()
    while due := [event for event in stored.due_events(store, now()) if event.id not in tried]:
        for event in due:
            tried.add(event.id)
            if stored.claim_event(store, event, now() + _CLAIM):
                _attempt(store, event)


def _attempt(store: Store, event: AlertEvent) -> None:
    delivery: Delivery = "delivered"
    failure, asked = None, 0.0
    try:
        alert = stored.find_alert(store, event.rule)
        key = f"closecall-{event.id}-{event.created_at:%Y%m%d%H%M%S%f}"
        post(_webhook(store, alert), _message(store, alert, event), key)
    except (DeliveryError, InputError, StorageError) as error:
        delivery = "given_up" if now() - event.created_at > _GIVE_UP_AFTER else "waiting"
        failure = str(error)
        if isinstance(error, DeliveryError):
            delivery = "given_up" if error.is_gone else delivery
            asked = min(error.retry_after or 0, _GIVE_UP_AFTER.total_seconds())
    # The first retry is at the next check, and then the wait doubles.
    wait = min(10 * (2 ** min(event.attempts, 10) - 1), _LONGEST_WAIT_SECONDS)
    stored.record_delivery(store, event.id, delivery, failure, now() + timedelta(seconds=max(wait, asked)))


def _message(store: Store, alert: Alert, event: AlertEvent) -> dict[str, object]:
    if event.state == _TOO_FEW_LEFT:
        return slack_message(
            f"Cleared: {alert.rule.subject}: data was deleted or an import was undone, and too few results "
            f"are left to check this rule ({alert.rule.watched})."
        )
    text = f"{'Firing' if event.firing else 'Cleared'}: {alert.rule.finding(event)}"
    return slack_message(text, _link(store, alert, event))


def _webhook(store: Store, alert: Alert) -> str:
    url = read_secret(store, alert.secret) if alert.secret else None
    if url is None:
        raise InputError("No webhook is saved on this machine for the alert. Enter one in Settings.")
    return url


def _link(store: Store, alert: Alert, event: AlertEvent) -> str:
    address = read_address(store.path)
    base = alert.dashboard_url or (address.url if address else _USUAL_ADDRESS)
    page, query, _ = alert.rule.destination(event)
    return f"{base.rstrip('/')}/{page}?{urlencode(query, doseq=True)}"


def _check_urls(webhook: str | None, dashboard_url: str | None) -> None:
    if webhook:
        checked_url(webhook, "webhook")
    if dashboard_url:
        checked_url(dashboard_url, "dashboard's address")


def _check_subject(store: Store, rule: AnyRule) -> None:
    """Refuse a rule that names an unknown classifier, label or dataset, since it would silently never fire."""
    if isinstance(rule, FloorRule):
        if parse_reference(rule.classifier).is_pinned:
            raise InputError("A floor and a watch belong to a classifier. Name it without a version.")
        find_classifier(store, rule.classifier)
        return
    if parse_reference(rule.classifier).is_pinned:
        find_version(store, rule.classifier)
    key = find_classifier(store, parse_reference(rule.classifier).key).key
    labels = dict.fromkeys(label for version in list_versions(store, key) for label in version.labels)
    if rule.figure.metric == "label_share" and labels and rule.figure.subject not in labels:
        some = ", ".join(list(labels)[:20]) + (", …" if len(labels) > 20 else "")
        raise NotFoundError(f"{key} has no label {rule.figure.subject}. Its labels are {some}.")
    if rule.dataset is not None:
        check_dataset(store, rule.dataset)
