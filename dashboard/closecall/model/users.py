"""People and programs that may use a shared server, and what they have done."""

import re
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field

from closecall.model.base import Model, UtcTime, now

Role = Literal["labeller", "viewer", "app", "editor", "admin"]
ROLE_MEANINGS: dict[Role, str] = {
    "labeller": "Labels the samples given to them, blind, and sees nothing else",
    "viewer": "Reads everything but secrets",
    "app": "Sends traces and results, asks for decisions, and passes on and reads reviews",
    "editor": "Also reviews, imports, writes and runs classifiers, and applies floors",
    "admin": "Also manages people, connections, links, webhooks, backups and deletion",
}


def _checked(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip()):
            raise ValueError(advice)
        return text.strip()

    return AfterValidator(check)


class Identity(NamedTuple):
    """Whom a request comes from. The owner, on their own machine or with the access key, has no name."""

    name: str | None = None
    role: Role = "admin"


class KeyInfo(Model):
    id: str = Field(description="The start of the key, which is no secret.")
    created_at: UtcTime


class User(Model):
    name: Annotated[
        str, _checked(r"\w[\w .@+'’-]{0,99}", "use up to 100 letters, digits, spaces, dots and dashes")
    ]
    role: Role
    email: (
        Annotated[str, _checked(r"[^@\s]+@[^@\s]+", "give a whole address, such as ana@example.com")] | None
    ) = None
    keys: list[KeyInfo] = []
    invited_until: UtcTime | None = Field(default=None, description="While an unused invitation works.")
    signed_in_at: UtcTime | None = None
    created_at: UtcTime

    @property
    def state(self) -> str:
        if self.invited_until and self.invited_until > now():
            return f"Invited until {self.invited_until:%Y-%m-%d}"
        if self.signed_in_at:
            return f"Signed in on {self.signed_in_at:%Y-%m-%d}"
        return "An application" if self.role == "app" else "Has not joined"


class Invitation(User):
    link: str | None = Field(description="It signs them in once, and is shown only now. An app gets none.")


class NewKey(KeyInfo):
    name: str
    key: str = Field(description="It is shown only now. Send it as `Authorization: Bearer`.")


class Account(Model):
    """A user with what proves who they are. Keys and invitations are kept only as digests."""

    id: str  # Cookies name it, so a user who is removed and added again gets none of them back.
    user: User
    key_digests: dict[str, str] = {}  # By the key's id.
    invitation_digest: str | None = None
    oidc_subject: str | None = None


class Roster(Model):
    secret: str = ""  # It signs cookies.
    access_key_digest: str | None = None
    access_key_id: str = ""  # New whenever the access key changes, even back to an earlier one.
    accounts: list[Account] = []
    ended_sessions: list[str] = []


class Activity(Model):
    at: UtcTime
    who: str | None = Field(
        description="Null for the owner: the access key, or someone at the server's machine."
    )
    action: str
    what: str
