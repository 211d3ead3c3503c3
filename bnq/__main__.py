"""`python -m bnq`."""

from bnq.cli import run

run()
