"""Deleting traces, or a classifier with the alert rules and webhooks that watch it."""

from closecall.model.filters import TraceFilter
from closecall.model.references import parse_reference
from closecall.store.data import deleting
from closecall.store.data.deleting import Deletion
from closecall.store.engine.sql import Store
from closecall.store.monitoring.alerts import list_alerts
from closecall.workflows.monitoring.alerts import remove_alert


def describe_traces(wanted: TraceFilter) -> str:
    """What every door says of a deletion. An age such as 6mo is stated as its date."""
    where = f" in the dataset {wanted.dataset}" if wanted.dataset else ""
    when = f" from before {wanted.until:%Y-%m-%d %H:%M} UTC" if wanted.until else ""
    return f"traces{where}{when}"


def delete_traces(store: Store, wanted: TraceFilter) -> Deletion:
    return deleting.delete_traces(store, wanted)


def delete_classifier(store: Store, key: str) -> Deletion:
    with store.hold():
        deletion = deleting.delete_classifier(store, key)
        for alert in list_alerts(store):
            if parse_reference(alert.rule.classifier).key == key:
                remove_alert(store, alert.id)
    return deletion
