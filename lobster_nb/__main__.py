import sys

from lobster_nb.cli import main

sys.exit(main())
