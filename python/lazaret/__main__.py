"""The `lazaret` command, which is the program in this package."""

import os
import sys

from ._process import program


def main() -> None:
    os.execv(program(), ["lazaret", *sys.argv[1:]])


if __name__ == "__main__":
    main()
