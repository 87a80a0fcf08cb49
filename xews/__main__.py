"""`python -m xews` is the `xews` command."""

from xews.cli import main

if __name__ == "__main__":
    main()
