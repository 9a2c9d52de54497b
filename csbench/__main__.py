import sys

from csbench.cli import main

sys.exit(main())
