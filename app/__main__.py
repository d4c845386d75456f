"""`python -m livelineage` is the `livelineage` command."""

from livelineage.cli import main

main()
