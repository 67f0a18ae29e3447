"""What every page is built from: frame, pickers, URL state and drawing. It imports no page."""
