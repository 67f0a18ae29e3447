"""What people write by hand: classifiers, label lists and suites. It runs nothing that they name."""
