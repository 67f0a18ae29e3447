"""Trends, alerts and the next step. Of these, only a webhook calls out."""
