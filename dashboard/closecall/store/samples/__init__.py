"""The traces' random order, the samples that follow it, and the labels that lie along it."""
