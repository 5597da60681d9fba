"""`python -m whyoom`."""

import sys

from whyoom.cli import main

sys.exit(main())
