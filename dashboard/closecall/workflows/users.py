"""Adding users, giving them invitations and keys, and telling whose a key or a cookie is."""

import hashlib
import hmac
import os
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from closecall.model.base import now, shorten
from closecall.model.errors import ConflictError, InputError, NotFoundError, Remedy, StorageError
from closecall.model.users import Account, Activity, Identity, KeyInfo, NewKey, Roster, User
from closecall.store.engine.sql import Store
from closecall.store.users import add_activity, change_roster, read_roster

KEY_PREFIX = "cc_"
SESSION_SECONDS = 30 * 86400
_INVITED_FOR = timedelta(days=7)


def find_account(roster: Roster, name: str) -> Account:
    for account in roster.accounts:
        if account.user.name.lower() == name.strip().lower():
            return account
    raise NotFoundError(f"There is no user called {name}.", Remedy("To list the users", "users"))


def add_user(database: Path, user: User) -> None:
    def add(roster: Roster) -> Roster:
        for other in (account.user for account in roster.accounts):
            if other.name.lower() == user.name.lower():
                raise ConflictError(
                    f"There is already a user called {other.name}.",
                    Remedy("For a new link", "users invite", other.name),
                )
            if user.email and (other.email or "").lower() == user.email.lower():
                raise ConflictError(f"{other.name} already has that email address.")
        return roster.but(accounts=[*roster.accounts, Account(id=secrets.token_hex(8), user=user)])

    change_roster(database, add)


def change_account(database: Path, name: str, change: Callable[[Account], Account | None]) -> None:
    """Replace one account by what `change` makes of it, or remove it if that is None."""

    def changed(roster: Roster) -> Roster:
        own = find_account(roster, name)
        accounts = (change(account) if account is own else account for account in roster.accounts)
        return roster.but(accounts=[account for account in accounts if account])

    change_roster(database, changed)


def invite(database: Path, name: str) -> str:
    """Return a token that signs this person in once. Any earlier one stops working."""
    token = secrets.token_urlsafe(32)

    def invited(account: Account) -> Account:
        if account.user.role == "app":
            raise InputError(
                "An application does not sign in.", Remedy("To give it a key", "users key", name)
            )
        user = account.user.but(invited_until=now() + _INVITED_FOR)
        return account.but(user=user, invitation_digest=_digest(token))

    change_account(database, name, invited)
    return token


def make_key(database: Path, name: str) -> NewKey:
    info = KeyInfo(id=KEY_PREFIX + secrets.token_hex(4), created_at=now())
    key = f"{info.id}_{secrets.token_urlsafe(32)}"
    change_account(
        database,
        name,
        lambda account: account.but(
            user=account.user.but(keys=[*account.user.keys, info]),
            key_digests=account.key_digests | {info.id: _digest(key)},
        ),
    )
    return NewKey(**dict(info), name=find_account(read_roster(database), name).user.name, key=key)


def remove_key(database: Path, name: str, key_id: str) -> None:
    def without(account: Account) -> Account:
        if key_id not in account.key_digests:  # It is not quoted, since the whole key may have been given.
            raise NotFoundError(f"{name} has no key with that id.", Remedy("To list the keys", "users"))
        return account.but(
            user=account.user.but(keys=[key for key in account.user.keys if key.id != key_id]),
            key_digests={one: digest for one, digest in account.key_digests.items() if one != key_id},
        )

    change_account(database, name, without)


def _digest(secret: str) -> str:
    """Keys and invitations are 256 random bits, so a quick hash gives nothing away."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(_digest(given), _digest(secret))


class Gatekeeper:
    """Turns keys, invitations and cookies into identities, by the roster as it is at that moment.

    A credential is the id of an account, of a key or of the access key. A cookie is
    `EXPIRY-NONCE-CREDENTIAL.SIGNATURE`, and it works only for as long as its credential exists.
    """

    def __init__(self, database: Path, access_key: str | None) -> None:
        self.database, self.access_key = database, access_key
        # Servers on one host share a cookie jar.
        self.cookie_name = f"closecall_{_digest(str(database))[:8]}"
        if access_key or read_roster(database).access_key_digest:
            self._notice_a_new_access_key()

    def _notice_a_new_access_key(self) -> None:
        def digest(roster: Roster) -> str | None:
            # Slow to derive, since a person may have chosen this key.
            key = self.access_key
            return key and hashlib.pbkdf2_hmac("sha256", key.encode(), roster.secret.encode(), 100_000).hex()

        if (roster := read_roster(self.database)).access_key_digest != digest(roster):
            change_roster(
                self.database,
                lambda it: it.but(access_key_digest=digest(it), access_key_id=secrets.token_hex(8)),
            )

    def identity(self, credential: str | None) -> Identity | None:
        roster = read_roster(self.database)
        if self.access_key and credential == roster.access_key_id:
            return Identity()
        own = (one for one in roster.accounts if credential == one.id or credential in one.key_digests)
        return next((Identity(account.user.name, account.user.role) for account in own), None)

    def credential_of_key(self, key: str) -> str | None:
        roster = read_roster(self.database)
        if self.access_key and is_same(key, self.access_key):
            return roster.access_key_id
        given, digests = _digest(key), (pair for one in roster.accounts for pair in one.key_digests.items())
        return next((key_id for key_id, digest in digests if hmac.compare_digest(digest, given)), None)

    def credential_of_cookie(self, cookie: str) -> str | None:
        session, _, signature = cookie.partition(".")
        roster = read_roster(self.database)
        is_ours = roster.secret and is_same(signature, _signature(roster, session))
        is_open = is_ours and _is_in_date(session) and session not in roster.ended_sessions
        return session.rpartition("-")[2] if is_open else None

    def invited(self, token: str) -> Account | None:
        """Return the account that this invitation is for, while it is unused and in date."""
        accounts = read_roster(self.database).accounts
        return next((one for one in accounts if _is_invited_by(one, token)), None)

    def accept_invitation(self, token: str) -> str | None:
        """Use an invitation up, and return its account's credential. Of two requests at once, one gets it."""
        return self._admit(lambda account: _is_invited_by(account, token)) if self.invited(token) else None

    def accept_oidc(self, subject: str, email: str | None) -> str | None:
        """Return the credential of the user with this subject. An email address counts only the first time."""

        def is_theirs(account: Account) -> bool:
            if account.oidc_subject or not (email and account.user.email):
                return account.oidc_subject == subject
            return account.user.email.lower() == email.lower()

        return self._admit(is_theirs, oidc_subject=subject)

    def _admit(self, is_theirs: Callable[[Account], bool], **changes: str) -> str | None:
        admitted: list[Account] = []

        def admit(roster: Roster) -> Roster:
            accounts = list(roster.accounts)
            for place, account in enumerate(accounts):
                if not admitted and account.user.role != "app" and is_theirs(account):
                    user = account.user.but(invited_until=None, signed_in_at=now())
                    accounts[place] = account.but(user=user, invitation_digest=None, **changes)
                    admitted.append(account)
            return roster.but(accounts=accounts)

        change_roster(self.database, admit)
        return admitted[0].id if admitted else None

    def start_session(self, credential: str) -> str:
        session = f"{int(time.time()) + SESSION_SECONDS}-{secrets.token_hex(16)}-{credential}"
        return f"{session}.{_signature(read_roster(self.database), session)}"

    def end_session(self, cookie: str) -> None:
        if self.credential_of_cookie(cookie):
            session = cookie.partition(".")[0]
            change_roster(
                self.database,
                lambda it: it.but(ended_sessions=[session, *filter(_is_in_date, it.ended_sessions)]),
            )


def _is_invited_by(account: Account, token: str) -> bool:
    until, digest = account.user.invited_until, account.invitation_digest
    return bool(until and digest and until > now() and hmac.compare_digest(digest, _digest(token)))


def _signature(roster: Roster, session: str) -> str:
    return hmac.new(roster.secret.encode(), session.encode(errors="replace"), "sha256").hexdigest()


def _is_in_date(session: str) -> bool:
    expiry = session.partition("-")[0]
    return expiry.isdecimal() and int(expiry) > time.time()


# How the activity list words an action. Any other goes by its own name, and None leaves one out.
_DEEDS = {
    **dict.fromkeys(["users", "check_alerts", "suggest", "test", "try_classifier", "merge_modes"]),
    **dict.fromkeys(["import_file", "import_rows"], "imported"),
    **dict.fromkeys(["add", "save_classifier"], "saved a classifier"),
    "calibrate": "calibrated",
    "leaderboard": "applied a floor from the leaderboard",
    "leaderboard_sample": "started a sample for the leaderboard",
    "sharpen": "asked a chat model for sharper descriptions",
    "set_floor": "set a floor by hand",
    "restore_floor": "restored a floor",
    "check_floor": "started a check of a floor",
    "run": "ran",
    "sample": "started a sample",
    "undo_import": "undid an import",
    "delete": "deleted",
    "backup": "made a backup",
    "connect": "saved a connection",
    "link": "saved a link",
    "add_alert": "added an alert",
    "assign": "gave out a sample",
    "take_back": "took work back",
    "set_aside": "set labels aside",
    "add_user": "added a user",
    "invite_user": "invited a user",
    "set_role": "changed a role",
    "add_key": "made a key",
    "remove_key": "ended a key",
    "remove_user": "removed a user",
}
# Only these arguments are recorded, since the others may hold a secret or a trace's text.
_NAMED = (
    "classifier",
    "classifiers",
    "name",
    "reviewer",
    "to",
    "holder",
    "question",
    "role",
    "floor",
    "key_id",
    "path",
)
_LABELLED = ("dataset", "before", "id", "import_id", "run_id", "alert_id")


def note_activity(store: Store, who: str | None, action: str, arguments: Mapping[str, Any]) -> None:
    """Add what an action did to the activity list. The action is done, so a failure here does not undo it."""
    deed = _DEEDS.get(action, action.replace("_", " "))
    if deed is None:
        return
    given = dict(arguments)
    if whole := given.get("request") or given.get("definition"):
        given |= {
            "classifiers": getattr(whole, "classifiers", None),
            "classifier": getattr(whole, "key", None),
        }
    if action == "calibrate" and given.get("applied"):
        deed = "applied a floor"
    elif action == "set_aside" and given["undo"]:
        deed = "counted labels again"
    elif action == "set_floor" and given["floor"] is None:
        deed = "cleared a floor"
    elif action == "delete" and (given["trace"] or given["metadata"]):
        deed = "erased traces"  # Which ones is left out, since that names a person.
    named = []
    for field in _NAMED:
        values = given[field] if isinstance(given.get(field), list | tuple) else [given.get(field)]
        texts = [str(value) for value in values if isinstance(value, str | float | int | os.PathLike)]
        named += [Path(text).name for text in texts] if field == "path" else texts
    named += [
        f"{field.replace('_', ' ')} {given[field]}" for field in _LABELLED if given.get(field) is not None
    ]
    what = deed.capitalize() + (f": {shorten(', '.join(named), 300)}" if named else "")
    with suppress(StorageError):
        add_activity(store, Activity(at=now(), who=who, action=action, what=what))
