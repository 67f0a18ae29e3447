"""The commands for people and keys on a shared server, and for what they have done."""

import shlex
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from closecall import actions
from closecall.cli.common import act
from closecall.cli.options import AsJson, Name
from closecall.cli.terminal import minute, say, show, show_answer, show_json, show_list

if TYPE_CHECKING:
    from closecall.model.users import Invitation

commands = typer.Typer()
user_commands = typer.Typer()
commands.add_typer(user_commands, name="users")

RoleName = Literal["labeller", "viewer", "app", "editor", "admin"]
Url = Annotated[
    str | None, typer.Option(help="Where people reach the server. Default: CLOSECALL_URL, else its own.")
]


@user_commands.callback(invoke_without_command=True)
def users(context: typer.Context, as_json: AsJson = False) -> None:
    """List, add or remove the people and programs that may use a shared server."""
    if context.invoked_subcommand:
        return
    found = act(actions.users.users, locals())
    rows = (
        {
            "Name": u.name,
            "Role": u.role,
            "Email": u.email,
            "Keys": ", ".join(k.id for k in u.keys),
            "State": u.state,
        }
        for u in found
    )
    show_list(
        found, as_json, rows, "There are no users yet. Add one with `closecall users add NAME --role editor`."
    )


@user_commands.command()
def add(
    name: Name,
    role: Annotated[RoleName, typer.Option(help="What they may do.")],
    email: Annotated[str | None, typer.Option(help="Lets them sign in through OIDC.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Add a person and print their invitation link, or add an application."""
    _show_invitation(act(actions.users.add_user, locals()), as_json)


@user_commands.command()
def invite(name: Name, url: Url = None, as_json: AsJson = False) -> None:
    """Print a new link that signs a person in once."""
    _show_invitation(act(actions.users.invite_user, locals()), as_json)


def _show_invitation(invited: "Invitation", as_json: bool) -> None:
    if as_json:
        show_json(invited)
    elif invited.link:
        show(invited.link)
        say(f"Send {invited.name} this link. It works once, within seven days, and is not shown again.")
    else:
        say(f"Added {invited.name}. Next: closecall users key {shlex.quote(invited.name)}")


@user_commands.command("role")
def set_role(name: Name, role: Annotated[RoleName, typer.Argument(metavar="ROLE")]) -> None:
    """Change a user's role, at once."""
    act(actions.users.set_role, locals())
    say(f"{name} now has the role {role}.")


@user_commands.command("key")
def add_key(name: Name, as_json: AsJson = False) -> None:
    """Print a new key with a user's role. It is not shown again."""
    made = act(actions.users.add_key, locals())
    show_answer(made, as_json, made.key)
    say("Send it as `Authorization: Bearer KEY`. It is not shown again.")


@user_commands.command("remove-key")
def remove_key(
    name: Name,
    key_id: Annotated[str, typer.Argument(metavar="ID", help="As `users` shows it.")],
) -> None:
    """End one of a user's keys, at once."""
    act(actions.users.remove_key, locals())
    say(f"That key of {name} no longer works.")


@user_commands.command()
def remove(name: Name) -> None:
    """Remove a user with their keys, and sign them out. Their labels stay."""
    act(actions.users.remove_user, locals())
    say(f"Removed {name}.")


@commands.command()
def activity(
    who: Annotated[str | None, typer.Option(metavar="NAME", help="Only this user's.")] = None,
    limit: Annotated[int, typer.Option(help="The latest this many.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List who changed what, and when."""
    found = act(actions.users.activity, locals())
    rows = ({"When (UTC)": minute(one.at), "Who": one.who or "(owner)", "What": one.what} for one in found)
    show_list(found, as_json, rows, "Nothing has been changed yet.")
