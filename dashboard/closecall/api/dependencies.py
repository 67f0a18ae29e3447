"""What routes ask for."""

from typing import Annotated

from fastapi import Depends, Request

from closecall.store.engine.sql import Store


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


CurrentStore = Annotated[Store, Depends(_store)]
