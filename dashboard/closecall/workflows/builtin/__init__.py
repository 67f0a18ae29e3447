"""Running and training the built-in classifier. It needs no key."""
