"""`serve` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

from closecall.cli.common import Db, db_before_command, open_store, say

commands = typer.Typer()

Host = Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs an access key.")]
Port = Annotated[
    int | None, typer.Option(min=0, max=65535, help="Default: 8501, or any free port if that is taken.")
]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")]


@commands.command()
def serve(host: Host = "127.0.0.1", port: Port = None, no_browser: NoBrowser = False, db: Db = None) -> None:
    """Start the dashboard and the API."""
    from closecall.server.launch import launch

    launch(open_store(db).path, host, port, open_browser=not no_browser, say=say)


@commands.command()
def demo(
    host: Host = "127.0.0.1",
    port: Port = None,
    no_browser: NoBrowser = False,
    db: Annotated[
        Path | None, typer.Option("--db", help="Where to keep the demo. Default: its own file.")
    ] = None,
) -> None:
    """Start the dashboard on recorded example data."""
    from closecall.server.launch import launch
    from closecall.store.engine.location import data_folder, read_address
    from closecall.workflows.data.demo import load_demo

    # CLOSECALL_DB is ignored, so that example rows never land among real ones by accident.
    store = open_store(db or db_before_command.get() or data_folder() / "demo.duckdb")
    with store.hold():
        if not read_address(store.path):  # Another server has it, as `launch` will say.
            load_demo(store)
    launch(store.path, host, port, open_browser=not no_browser, say=say)
