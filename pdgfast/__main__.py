"""`python -m pdgfast`."""

import sys

from pdgfast.cli import main

if __name__ == "__main__":
    sys.exit(main())
