"""The dashboard door: a folder for each page, with its scripts. Pages call workflows and store reads."""
