"""`python -m codetools`."""

import sys

from codetools.cli import main

sys.exit(main())
