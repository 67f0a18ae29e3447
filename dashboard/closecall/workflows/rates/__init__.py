"""How often each label really happens, and what has changed. It reads samples, and writes nothing."""
