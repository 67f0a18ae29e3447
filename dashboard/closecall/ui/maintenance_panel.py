"""Backup, export and deletion."""


def show() -> None:
    pass
