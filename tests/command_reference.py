"""Prints docs/commands.md from the commands' own help. `make docs` runs it."""

import click

from bnq.cli import COMMANDS, main


def reference():
    root = main.make_context("bnq", [], resilient_parsing=True, terminal_width=100)
    sections = ["# Command reference\n\nThis is each command's `--help`; `make docs` writes it.\n"]
    for name in COMMANDS:
        command = main.get_command(root, name)
        text = command.get_help(click.Context(command, root, name))
        sections.append(f"## bnq {name}\n\n```text\n{text}\n```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    print(reference(), end="")
