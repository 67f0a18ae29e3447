"""Random samples: the only labels that an estimate may use."""
