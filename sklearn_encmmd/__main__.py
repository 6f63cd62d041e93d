"""``python -m sklearn_encmmd`` is the ``encmmd`` command."""

import sys

from ._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
