import sys

from tensorwell.models._cli.main import main

sys.exit(main())
