"""`python -m worldlab`, the same as the `worldlab` command."""

from worldlab.runners.cli import main

main()
