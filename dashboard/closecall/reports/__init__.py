"""Sentences, Plotly figures and HTML reports, made from the workflows' typed results. It writes nothing."""
