"""The ``encmmd`` command."""
