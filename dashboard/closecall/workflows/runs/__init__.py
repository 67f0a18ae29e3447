"""Putting questions to models: connections, backfills and live work. All paid calls start here."""
