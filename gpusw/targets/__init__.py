"""The devices: the only code that compiles, allocates and launches."""
