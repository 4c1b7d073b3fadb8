import sys

from tensorwell.models._command import main

sys.exit(main())
