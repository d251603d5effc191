"""`python -m llearn` is the `llearn` command."""

import sys

from llearn.cli import main

sys.exit(main())
