"""Data in and out: importing, exporting, backing up and deleting."""
