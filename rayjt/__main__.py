"""`python -m rayjt`."""

import sys

from rayjt.cli import main

if __name__ == "__main__":
    sys.exit(main())
