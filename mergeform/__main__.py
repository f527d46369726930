import sys

from mergeform.cli.main import main

sys.exit(main())
