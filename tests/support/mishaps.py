"""What the children of the fault tests do: ordinary work, with a fault set to strike in the middle of it."""

import itertools
import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import duckdb

from closecall.model.imports import ImportOptions
from closecall.model.runs import RunRequest
from closecall.server import launch
from closecall.store.engine import database, project
from closecall.store.engine.location import database_path
from closecall.store.engine.project import ProjectStore
from closecall.store.engine.scratch import ScratchFolder
from closecall.store.engine.sql import Sql
from closecall.workflows.data.deleting import undo_import
from closecall.workflows.data.importing import import_files
from closecall.workflows.links import pulling
from closecall.workflows.runs import backfills as runs
from closecall.workflows.runs import runner
from support.children import serve

ROWS_IN_A_FILE = 300
ENDLESS_QUERY = "SELECT sum(hash(i)) FROM range(1000000000000) numbers(i)"


def kill_in(seconds):
    threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGKILL)).start()


def killed_during(name, phase, share, work, *arguments):
    """Let one call of an operation finish, and die in the next: `share` of the way through that phase.

    The phases are "body", "commit" and "close", which moves the log into the file.
    What the first call took says how long each lasts.
    """
    seconds = {}
    run_body, commit, close = Sql.execute, database.Database._commit, database.Database.close
    current = threading.local()

    def timed(part, step, *given):
        if part == phase and part in seconds:
            print(f"dying in the {phase} of {name}")
            kill_in(share * seconds[part])
        started = time.perf_counter()
        result = step(*given)
        seconds[part] = time.perf_counter() - started
        return result

    def watched_body(sql, operation, values):
        is_idle = "progress" in values and not values["progress"].answers  # A run that only checks in.
        if operation.body.__name__ != name or is_idle:
            return run_body(sql, operation, values)
        current.is_watched = True
        return timed("body", run_body, sql, operation, values)

    def watched_commit(self, cursor):
        is_watched, current.is_watched = getattr(current, "is_watched", False), False
        return timed("commit", commit, self, cursor) if is_watched else commit(self, cursor)

    Sql.execute, database.Database._commit = watched_body, watched_commit
    database.Database.close = lambda self: timed("close", close, self)
    work(*arguments)


def killed_at_file_step(step, work, *arguments):
    """Die just before the work's nth step in the folder for temporary files. It lives if it takes fewer."""
    steps = itertools.count()

    def count(event, details):
        # A folder is emptied by bare names, so every removal counts.
        is_step = event in ("os.remove", "os.rmdir", "fcntl.flock") or (
            event in ("open", "os.mkdir") and "closecall-scratch-" in str(details[0])
        )
        if is_step and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    tempfile.gettempdir()  # Its first call writes and removes a file of its own.
    sys.addaudithook(count)
    work(*arguments)


def use_a_scratch_folder(then=None):
    with ScratchFolder() as folder:
        (folder / "rows").write_text("A user's text")
        print(f"using {folder}")
        if then:
            then()


def results_file(folder, name):
    file = Path(folder, f"{name}.csv")
    rows = (f"{name}-{n},Message {n},{'ab'[n % 2]},0.9,a\n" for n in range(ROWS_IN_A_FILE))
    file.write_text("id,text,choice,confidence,gold\n" + "".join(rows))
    return file


def import_without_end(folder, prefix):
    for number in itertools.count():
        name = f"{prefix}-{number}"
        options = ImportOptions(classifier="jev", dataset=name)
        assert import_files(ProjectStore(database_path()), [results_file(folder, name)], options).stored
        print(f"acknowledged {name}")


def undo_without_end(folder, prefix):
    """Each round imports a file, replaces its texts and answers, and undoes that."""
    store = ProjectStore(database_path())
    for number in itertools.count():
        name = f"{prefix}-{number}"
        file, options = results_file(folder, name), ImportOptions(classifier="jev", dataset=name)
        with store.hold():
            import_files(store, [file], options)
            file.write_text(file.read_text().replace("Message", "Other").replace("0.9", "0.1"))
            report = import_files(store, [file], options.model_copy(update={"replace": True}))
        undo_import(store, report.import_id)
        print(f"acknowledged {name}")


def pull_without_end():
    pulling._SPANS_AT_ONCE = 6
    store = ProjectStore(database_path())
    with store.hold():
        pulling.pull(store, "prod")
        while True:
            pulling.pull(store, "prod", since="30d")


def run_and_report(key):
    runner._SAVE_EVERY_SECONDS = 0.05
    runner._BACKLOG = 20
    store = ProjectStore(database_path())
    with store.hold():
        plan = runs.plan_run(store, RunRequest(classifiers=[key], limit=100))
        runs.execute_run(store, plan, lambda run: print(f"acknowledged {run.id} {run.answered}"))


def killed_migrating(seconds):
    """With None it lives, and says how long the migration took."""
    really_migrate = database.migrate

    def migrate(connection, path):
        started = time.perf_counter()
        if seconds is not None:
            kill_in(seconds)
        really_migrate(connection, path)
        print(f"migrated in {time.perf_counter() - started:f}")

    database.migrate = migrate
    with database.opened(database_path()):
        pass
    if seconds is not None:
        signal.pause()


def with_endless_query(operation_name, work, *arguments):
    """The operation does its work, then starts a query that would take hours."""
    run_body = Sql.execute

    def slowed(sql, operation, values):
        result = run_body(sql, operation, values)
        if operation.body.__name__ == operation_name:
            threading.Timer(0.2, print, ["querying"]).start()
            sql.run(ENDLESS_QUERY)
        return result

    Sql.execute = slowed
    work(*arguments)


def with_builtin_held_until(release, work, *arguments):
    """A built-in run in the background stops at its fifth trace, until the file `release` appears."""
    from closecall.workflows.builtin.background import Job

    advance = Job.advance

    def held(job, done, total):
        advance(job, done, total)
        while done == 5 and not release.exists():
            time.sleep(0.02)

    Job.advance = held
    work(*arguments)


def with_frequent_checkpoints(work, *arguments):
    """A checkpoint is what follows every 16 MB of commits. This brings one after each."""
    database._CONFIG["checkpoint_threshold"] = "1KB"
    work(*arguments)


def hold_the_file(release):
    """Like another program that has the database open, until the file `release` appears."""
    with duckdb.connect(database_path()):
        print("holding")
        while not release.exists():
            time.sleep(0.02)


def impatient(work, *arguments):
    project._QUIET_WAIT_SECONDS = 0.2
    launch._GRACE_SECONDS = 0.5
    work(*arguments)


def confined_to(urls, work, *arguments):
    """It may connect to these servers on loopback and to nothing else. Any other try is stopped, and printed."""
    allowed = [("127.0.0.1", urlsplit(url).port) for url in urls]

    def check(event, details):
        if event == "socket.connect":
            target = details[1][:2]
        elif event == "socket.getaddrinfo":
            target = details[:2]
        else:
            return
        if target not in allowed:
            print(f"tried to reach {target}")
            raise PermissionError(target)

    sys.addaudithook(check)
    work(*arguments)


def serve_as_if_on_every_address():
    """Asked for 0.0.0.0, it listens on loopback, so that a test opens no port to the network."""
    listen = launch._listen
    launch._listen = lambda _, port: listen("127.0.0.1", port)
    serve("--host", "0.0.0.0")
