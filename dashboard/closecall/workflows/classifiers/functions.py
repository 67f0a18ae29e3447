"""When a classifier's Python function may run.

A database can be written over HTTP or come from someone else, so what it names is never enough. A function runs in a
command or the Python client alone, and a saved one only if it was added there, which the secrets file records.
"""

from pathlib import Path

from closecall.engines.function import FunctionClassifier, digest_of
from closecall.importers.definitions.classifiers import anchored
from closecall.model.classifiers import Version
from closecall.model.definitions import Definition
from closecall.model.errors import InputError, Remedy
from closecall.store.engine.project import ProjectStore
from closecall.store.engine.secrets import drop_secrets, read_secret, save_secret
from closecall.store.engine.sql import Store

_ADDED = "function:"


def with_todays_code(store: Store, definition: Definition) -> Definition:
    """Return a definition that the caller has just given, with the digest of its function's file as it is now."""
    if definition.function is None:
        return definition
    _refuse_in_server(store, definition)
    definition = anchored(definition, Path.cwd())
    return definition.model_copy(update={"code_digest": digest_of(str(definition.function))})


def allow_function(store: Store, definition: Definition) -> None:
    if definition.function:
        save_secret(store, _ADDED + definition.key, "added", definition.function)


def forget_functions(store: Store) -> None:
    drop_secrets(store, _ADDED)


def check_allowed(store: Store, stored: Definition) -> None:
    if stored.function is None:
        return
    _refuse_in_server(store, stored)
    if not read_secret(store, _ADDED + stored.key, stored.function):
        raise InputError(
            f"{stored.key} names the Python function {stored.function}, which was not added on this machine to this "
            "database, so it does not run.",
            Remedy("If you trust it and have its definition", "add", "FILE"),
        )


def function_classifier(store: Store, asked: Definition | Version) -> FunctionClassifier:
    if isinstance(asked, Definition):
        return FunctionClassifier(with_todays_code(store, asked))
    check_allowed(store, asked.asked)
    if with_todays_code(store, asked.asked).code_digest != asked.asked.code_digest:
        raise InputError(
            f"The code of {asked.ref} has changed, and one version holds one function's answers.",
            Remedy("To start a new version", "run", asked.key),
        )
    return FunctionClassifier(asked.asked)


def _refuse_in_server(store: Store, definition: Definition) -> None:
    if not isinstance(store, ProjectStore):
        raise InputError(
            f"{definition.key} is a Python function, and the server runs nobody's code. "
            "Add and run it from the command line or from Python."
        )
