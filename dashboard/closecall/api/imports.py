"""Past imports, and undoing one."""

from typing import Annotated

from fastapi import APIRouter, Query

from closecall.api.dependencies import CurrentStore
from closecall.model.imports import ImportList, Undo
from closecall.store.data.imports import list_imports
from closecall.workflows.data.deleting import undo_import

router = APIRouter(tags=["imports"])


@router.get("/api/imports")
def get_imports(store: CurrentStore, limit: Annotated[int, Query(ge=1, le=1000)] = 50) -> ImportList:
    """The latest imports, uploads and batches, each with what it added and replaced."""
    return ImportList(imports=list_imports(store, limit))


@router.post("/api/imports/{import_id}/undo")
def post_undo(import_id: int, store: CurrentStore, dry_run: bool = False) -> Undo:
    """Remove what an import added, and restore what it replaced. A dry run only says what would happen."""
    return undo_import(store, import_id, dry_run)
