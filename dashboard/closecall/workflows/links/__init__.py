"""Links to tracing tools: saving them, pulling as an import, and pushing answers and labels back."""
