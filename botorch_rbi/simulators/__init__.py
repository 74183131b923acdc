"""Running simulators: Python functions and external programs, one call or many at a time."""
