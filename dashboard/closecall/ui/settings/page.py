"""Settings: what is connected?"""

from closecall.actions.registry import Permission
from closecall.ui.settings import alerts, connections, links, people
from closecall.ui.shared.layout import header, tabs
from closecall.ui.shared.session import may


def show() -> None:
    header("Settings", "Models, tracing tools, alerts and access.")
    views = {"Model connections": connections.show, "Tracing tools": links.show, "Alerts": alerts.show}
    if may(Permission.ADMIN):
        views["Users"] = people.show
    tabs(views | {"Activity": people.show_activity})
