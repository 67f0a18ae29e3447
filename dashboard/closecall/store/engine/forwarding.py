"""Runs an operation in the server that owns the file. Its type annotations are the wire format."""

import importlib
import json
import logging
import re
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from typing import IO, Any, TypeVar, get_type_hints

import httpx
import pyarrow as pa
from pydantic import TypeAdapter

from closecall.model import errors
from closecall.model.errors import ClosecallError, NotFoundError, Remedy, StorageError
from closecall.store.engine.cancelling import Cancellation
from closecall.store.engine.database import Database
from closecall.store.engine.location import Address
from closecall.store.engine.spool import Frame, Spool
from closecall.store.engine.sql import Operation

R = TypeVar("R")

STORAGE_ROUTE = "/api/_storage"
ERROR_HEADER = "X-Closecall-Error"
_FAILURE = TypeAdapter(tuple[str, tuple[Remedy, ...]])
_log = logging.getLogger(__name__)


@cache
def adapters(operation: Operation[Any, Any]) -> dict[str, TypeAdapter[Any]]:
    """Return a validator for each parameter and for "return". A spool has none, as it travels as a file."""
    hints = get_type_hints(operation.body, include_extras=True)
    return {
        name: TypeAdapter(Frame if hint is pa.Table else hint)
        for name, hint in hints.items()
        if name != "sql" and hint is not Spool
    }


class Forwarder:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._client = httpx.Client(
            base_url=address.url,
            headers={"Authorization": f"Bearer {address.token}"},
            timeout=httpx.Timeout(None, connect=5),
            # A reused connection may be one that the server is closing, and a write cannot be resent.
            limits=httpx.Limits(max_keepalive_connections=0),
            trust_env=False,  # Never through a proxy.
            verify=False,  # Plain HTTP; this only skips loading certificates.
        )

    def execute(self, operation: Operation[Any, R], arguments: Mapping[str, Any]) -> R:
        """Run the operation in the server. Raise ConnectionRefusedError if it never got there."""
        url = f"{STORAGE_ROUTE}/{operation.name}/{uuid.uuid4().hex}"
        try:
            response = self._post(url, operation, arguments)
        except KeyboardInterrupt:
            if operation.access != "reads":
                _log.warning(self._cancel(url))
            raise
        if response.status_code == httpx.codes.OK:
            result: R = adapters(operation)["return"].validate_json(response.content)
            return result
        if response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise ConnectionRefusedError  # Another server has taken the address.
        name = response.headers.get(ERROR_HEADER)
        if name is None:
            raise StorageError("The Closecall server could not finish this step. Its terminal says why.")
        kind: type[ClosecallError] = getattr(errors, name, ClosecallError)
        message, remedies = _FAILURE.validate_json(response.content)
        raise kind(message, *remedies)

    def _cancel(self, url: str) -> str:
        """Ask the server to stop a write, and return a sentence on what became of it."""
        try:
            if self._client.delete(url).raise_for_status().json():
                return "Stopped. The step that the server was working on stored nothing."
            return "Too late to stop: the server has already stored this step."
        except (httpx.HTTPError, KeyboardInterrupt):
            return "The server did not confirm the stop, so it may have stored this step."

    def _post(self, url: str, operation: Operation[Any, Any], arguments: Mapping[str, Any]) -> httpx.Response:
        files: dict[str, Any] = {}
        plain = {}
        with ExitStack() as stack:
            for name, value in arguments.items():
                if isinstance(value, Spool):
                    files[name] = stack.enter_context(value.finish().open("rb"))
                else:
                    plain[name] = adapters(operation)[name].dump_python(value, mode="json", round_trip=True)
            files["_arguments"] = ("arguments.json", json.dumps(plain).encode())
            try:
                return self._client.post(url, files=files)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                raise ConnectionRefusedError from error
            except httpx.TransportError as error:
                if operation.access == "reads":
                    raise ConnectionRefusedError from error
                raise StorageError(
                    "The Closecall server stopped during this step, which is stored whole or not at all. "
                    "Run the command again."
                ) from error


def answer(
    database: Database, name: str, files: Mapping[str, IO[bytes]], cancellation: Cancellation
) -> bytes:
    """Run a forwarded operation in the server, and return its encoded result."""
    operation = _find(name)
    types = adapters(operation)
    plain = json.load(files["_arguments"])
    arguments = {key: types[key].validate_python(value) for key, value in plain.items()}
    with ExitStack() as stack:
        for key in files.keys() - {"_arguments"}:
            reader = pa.ipc.open_file(files[key])
            spool = stack.enter_context(Spool(reader.schema.remove(len(reader.schema) - 1)))
            for index in range(reader.num_record_batches):
                spool.append(pa.table(reader.get_batch(index)))
            arguments[key] = spool
        return types["return"].dump_json(
            database.execute(operation, arguments, cancellation), round_trip=True
        )


def encoded(error: ClosecallError) -> tuple[str, bytes]:
    """Return the class name and the body from which the caller raises the same error."""
    kind = next(base for base in type(error).__mro__ if base.__module__ == errors.__name__)
    return kind.__name__, _FAILURE.dump_json((error.message, error.remedies))


def _find(name: str) -> Operation[Any, Any]:
    module, _, function = name.rpartition(".")
    found = None
    if re.fullmatch(r"[a-z_]+(\.[a-z_]+)*", module):
        try:
            found = getattr(importlib.import_module(f"closecall.store.{module}"), function, None)
        except ModuleNotFoundError:
            found = None
    if not isinstance(found, Operation):
        raise NotFoundError("The running server is another release of Closecall. Restart it, then try again.")
    return found
