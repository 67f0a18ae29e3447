"""The operations, each written once for all doors. They join the store, engines, importers and statistics."""
