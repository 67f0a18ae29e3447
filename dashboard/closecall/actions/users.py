"""People and programs on a shared server: their roles, invitations and keys, and what they have done."""

import os
from typing import Annotated

from pydantic import Field

from closecall.actions.fields import Count, fill
from closecall.actions.registry import Caller, Permission, action
from closecall.model.base import now
from closecall.model.users import Activity, Invitation, NewKey, Role, User
from closecall.store.engine.location import read_address
from closecall.store.users import latest_activity, read_roster
from closecall.workflows import users as accounts
from closecall.workflows.monitoring.alerts import checked_url

ServerUrl = Annotated[
    str | None, Field(description="Where people reach the server. Default: its own address.")
]


@action(Permission.ADMIN, "GET /api/users")
def users(caller: Caller) -> list[User]:
    """List users, oldest first, with the ids of their keys."""
    return [account.user for account in read_roster(caller.store.path).accounts]


@action(Permission.ADMIN, "POST /api/users", command="users add", status=201)
def add_user(
    caller: Caller, name: str, *, role: Role, email: str | None = None, url: ServerUrl = None
) -> Invitation:
    """Add a person, with a link that signs them in once, or an application. `email` lets them in through OIDC."""
    user = fill(User, locals(), created_at=now())
    if url:
        checked_url(url, "server's address")
    accounts.add_user(caller.store.path, user)
    return Invitation(**vars(user), link=None) if role == "app" else _invitation(caller, user.name, url)


@action(Permission.ADMIN, "POST /api/users/{name}/invitation", command="users invite")
def invite_user(caller: Caller, name: str, *, url: ServerUrl = None) -> Invitation:
    """Make a new link that signs a person in once, within seven days. Any earlier link stops working."""
    return _invitation(caller, name, url and checked_url(url, "server's address"))


def _invitation(caller: Caller, name: str, url: str | None) -> Invitation:
    database = caller.store.path
    token, address = accounts.invite(database, name), read_address(database)
    base = url or os.environ.get("CLOSECALL_URL") or (address.url if address else "http://127.0.0.1:8501")
    user = accounts.find_account(read_roster(database), name).user
    return Invitation(**vars(user), link=f"{base.strip().rstrip('/')}/join?invitation={token}")


@action(Permission.ADMIN, "PUT /api/users/{name}/role", command="users role")
def set_role(caller: Caller, name: str, role: Role) -> None:
    """Change a user's role. It takes effect at once, for their keys and open tabs too."""
    accounts.change_account(
        caller.store.path, name, lambda account: account.but(user=account.user.but(role=role))
    )


@action(Permission.ADMIN, "POST /api/users/{name}/keys", command="users key", status=201)
def add_key(caller: Caller, name: str) -> NewKey:
    """Make a key with this user's role. It is shown once, and only its digest is kept."""
    return accounts.make_key(caller.store.path, name)


@action(Permission.ADMIN, "DELETE /api/users/{name}/keys/{key_id}", command="users remove-key")
def remove_key(caller: Caller, name: str, key_id: str) -> None:
    """End one key at once, and any browser that signed in with it."""
    accounts.remove_key(caller.store.path, name, key_id)


@action(Permission.ADMIN, "DELETE /api/users/{name}", command="users remove")
def remove_user(caller: Caller, name: str) -> None:
    """Remove a user, which ends their keys and signs them out at once. Their labels stay."""
    accounts.change_account(caller.store.path, name, lambda _: None)


@action(Permission.READ, "GET /api/activity")
def activity(caller: Caller, *, who: str | None = None, limit: Count = 50) -> list[Activity]:
    """List who applied a floor, ran, imported, deleted or changed anything else, newest first."""
    return latest_activity(caller.store, who, limit)
