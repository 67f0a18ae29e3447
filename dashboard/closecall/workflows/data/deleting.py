"""Deleting a classifier, with the alert rules and webhooks that watch it."""

from closecall.model.references import parse_reference
from closecall.store.data import deleting
from closecall.store.data.deleting import Deletion
from closecall.store.engine.sql import Store
from closecall.store.monitoring.alerts import list_alerts
from closecall.workflows.monitoring.alerts import remove_alert


def delete_classifier(store: Store, key: str) -> Deletion:
    with store.hold():
        deletion = deleting.delete_classifier(store, key)
        for alert in list_alerts(store):
            if parse_reference(alert.rule.classifier).key == key:
                remove_alert(store, alert.id)
    return deletion
