"""Failures that a user can act on. Each message says what is wrong and what to do next."""


class ClosecallError(Exception):
    """Shown as a plain message, never as a traceback."""


class InputError(ClosecallError):
    """A file, argument or request cannot be used as it is."""


class NotFoundError(InputError):
    """Something that was named does not exist."""


class ConflictError(InputError):
    """The request contradicts what is stored."""


class StorageError(ClosecallError):
    """The database cannot be opened, reached or written."""


class DamagedError(StorageError):
    """Part of the database file is not what was written there."""
