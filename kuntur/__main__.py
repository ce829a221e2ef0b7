import sys

from kuntur._cli.main import main

sys.exit(main())
