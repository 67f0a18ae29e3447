"""Keys and webhook URLs, in a file beside the database that only its owner can read.

These are plain functions, not operations: they run in the caller's process and are never forwarded.
A secret is bound to a URL, so that editing the URL cannot send the secret somewhere else.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from closecall.model.errors import StorageError
from closecall.store.engine.scratch import write_private
from closecall.store.engine.sql import Store

Secrets = dict[str, dict[str, str]]


def secrets_path(store: Store) -> Path:
    return store.path.with_name(f"{store.path.name}.secrets")


def read_secret(store: Store, name: str, url: str = "") -> str | None:
    """Return a secret, or None unless it was saved for this very URL."""
    entry = _read(secrets_path(store)).get(name)
    return entry["secret"] if entry and entry["url"] == url else None


def save_secret(store: Store, name: str, secret: str, url: str = "") -> None:
    """Save a secret for a URL. Its name starts with its kind, as in `connection:openai`."""
    with _editing(secrets_path(store)) as secrets:
        secrets[name] = {"url": url, "secret": secret}


def drop_secret(store: Store, name: str) -> None:
    if name in _read(secrets_path(store)):
        with _editing(secrets_path(store)) as secrets:
            secrets.pop(name, None)


def drop_secrets(store: Store, kind: str) -> None:
    for name in _read(secrets_path(store)):
        if name.startswith(kind):
            drop_secret(store, name)


def _read(path: Path) -> Secrets:
    try:
        saved = json.loads(path.read_bytes())
        return {name: {"url": entry["url"], "secret": entry["secret"]} for name, entry in saved.items()}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise StorageError(f"Could not read {path}: {error.strerror}. Run as the user who owns it.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StorageError(f"{path} is damaged. Delete it, then enter its keys again in Settings.") from None


@contextmanager
def _editing(path: Path) -> Iterator[Secrets]:
    try:
        with FileLock(f"{path}.lock"):
            secrets = _read(path)
            yield secrets
            write_private(path, json.dumps(secrets))
    except OSError as error:
        raise StorageError(f"Could not write {path}: {error.strerror}. Nothing was changed.") from None
