"""The commands for people and keys on a shared server, and for what they have done."""

import shlex
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from closecall import actions
from closecall.cli.common import AsJson, Db, act, has_subcommand, say, show, show_json, show_table

if TYPE_CHECKING:
    from closecall.model.users import Invitation

commands = typer.Typer()
user_commands = typer.Typer()
commands.add_typer(user_commands, name="users")

Name = Annotated[str, typer.Argument(metavar="NAME")]
RoleName = Literal["labeller", "viewer", "app", "editor", "admin"]
Url = Annotated[
    str | None, typer.Option(help="Where people reach the server. Default: CLOSECALL_URL, else its own.")
]


@user_commands.callback(invoke_without_command=True)
def users(context: typer.Context, as_json: AsJson = False, db: Db = None) -> None:
    """List, add or remove the people and programs that may use a shared server."""
    if has_subcommand(context, db):
        return
    found = act(actions.users.users, locals())
    if as_json:
        show_json(found)
    elif not found:
        say("There are no users yet. Add one with `closecall users add NAME --role editor`.")
    else:
        rows = [(u.name, u.role, u.email, ", ".join(key.id for key in u.keys), u.state) for u in found]
        show_table(["Name", "Role", "Email", "Keys", "State"], rows)


@user_commands.command()
def add(
    name: Name,
    role: Annotated[RoleName, typer.Option(help="What they may do.")],
    email: Annotated[str | None, typer.Option(help="Lets them sign in through OIDC.")] = None,
    url: Url = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Add a person and print their invitation link, or add an application."""
    _show_invitation(act(actions.users.add_user, locals()), as_json)


@user_commands.command()
def invite(name: Name, url: Url = None, as_json: AsJson = False, db: Db = None) -> None:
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
def set_role(name: Name, role: Annotated[RoleName, typer.Argument(metavar="ROLE")], db: Db = None) -> None:
    """Change a user's role, at once."""
    act(actions.users.set_role, locals())
    say(f"{name} now has the role {role}.")


@user_commands.command("key")
def add_key(name: Name, as_json: AsJson = False, db: Db = None) -> None:
    """Print a new key with a user's role. It is not shown again."""
    made = act(actions.users.add_key, locals())
    show_json(made) if as_json else show(made.key)
    say("Send it as `Authorization: Bearer KEY`. It is not shown again.")


@user_commands.command("remove-key")
def remove_key(
    name: Name,
    key_id: Annotated[str, typer.Argument(metavar="ID", help="As `users` shows it.")],
    db: Db = None,
) -> None:
    """End one of a user's keys, at once."""
    act(actions.users.remove_key, locals())
    say(f"That key of {name} no longer works.")


@user_commands.command()
def remove(name: Name, db: Db = None) -> None:
    """Remove a user with their keys, and sign them out. Their labels stay."""
    act(actions.users.remove_user, locals())
    say(f"Removed {name}.")


@commands.command()
def activity(
    who: Annotated[str | None, typer.Option(metavar="NAME", help="Only this user's.")] = None,
    limit: Annotated[int, typer.Option(help="The latest this many.")] = 50,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """List who changed what, and when."""
    found = act(actions.users.activity, locals())
    if as_json:
        show_json(found)
    elif not found:
        say("Nothing has been changed yet.")
    else:
        show_table(
            ["When (UTC)", "Who", "What"],
            [(f"{a.at:%Y-%m-%d %H:%M}", a.who or "(owner)", a.what) for a in found],
        )
