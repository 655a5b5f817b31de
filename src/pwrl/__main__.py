import sys

from pwrl.cli import main

if __name__ == "__main__":
    sys.exit(main())
