"""``python -m gpusw``."""

import sys

from gpusw.cli import main

sys.exit(main())
