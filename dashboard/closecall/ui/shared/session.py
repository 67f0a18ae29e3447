"""The store that pages use."""

from closecall.store.engine.sql import Store

_attached: list[Store] = []


def attach(opened: Store) -> None:
    _attached[:] = [opened]


def store() -> Store:
    return _attached[0]
