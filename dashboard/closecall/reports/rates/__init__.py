"""True rates as a figure, and the weekly report. It reads what the workflows found, and writes nothing."""
