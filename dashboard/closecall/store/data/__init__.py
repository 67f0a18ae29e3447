"""Queries on the data as a whole: traces, spans, deletion, copies and the demo."""
