"""What every command does before its own work: protect its inputs, and start the clock."""

from typing import Any

import click

from bnq.cli.completion import complete_names, variable_before_equals
from bnq.cli.messages import advise_for
from bnq.cli.output import chosen_format
from bnq.cli.process import time_limit
from bnq.errors import FileError
from bnq.files import is_same_file, is_workbook

_STDIN, _STDOUT = 0, 1  # their file descriptors


class Command(click.Command):
    """`updates` names the one input that the output may replace, being a newer form of it.

    A command that `times_itself` applies --timeout to each of its parts.
    """

    def __init__(self, *args: Any, updates: str = "", times_itself: bool = False, **kwargs: Any):
        super().__init__(*args, **kwargs)
        self._updates, self._times_itself = updates, times_itself

    def invoke(self, ctx: click.Context) -> Any:
        advise_for(ctx)
        self._protect_inputs(ctx.params)
        if "as_json" in ctx.params:
            chosen_format(ctx.params)  # A format that cannot be written is refused before the work.
        with time_limit(None if self._times_itself else ctx.params.get("timeout")):
            return super().invoke(ctx)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        if variable_before_equals():
            return list(map(CompletionItem, complete_names(ctx, None, incomplete)))
        return super().shell_complete(ctx, incomplete)

    def _protect_inputs(self, options: dict[str, Any]) -> None:
        """Refuses an output that is one of the inputs, unless it updates that one without loss."""
        output = _STDOUT if options.get("output") in (None, "-") else options["output"]
        # A table for the terminal holds only the first rows, and stdout is never replaced whole.
        is_whole = options.get("format") != "table" and not is_same_file(output, _STDOUT)
        inputs = [(str(key), options[key] or "-") for key in ("network", "cases") if key in options]
        inputs += [("network", options[key]) for key in ("old", "new") if key in options]
        inputs += [("evidence", path) for path in options.get("evidence", ())]
        if "-" in options.get("queries", ()):
            inputs.append(("queries", "-"))
        for role, path in inputs:
            if not is_same_file(output, _file_behind(path, role)):
                continue
            if not (role == self._updates and is_whole) or _holds_workbook(output):
                raise FileError(
                    f"The output would overwrite {'stdin' if path == '-' else path}, which is an "
                    "input of this command. Write to another file."
                )
            from bnq.cli.in_place import require_no_loss

            require_no_loss(role, options)


def _holds_workbook(path: str | int) -> bool:
    """Whatever its name, a workbook holds more than the table that would replace it."""
    with open(path, "rb") as file:
        return is_workbook(file)


def _file_behind(path: str, role: str) -> str | int:
    from bnq.formats.source import bundled_path

    if path == "-":
        return _STDIN
    return (role == "network" and bundled_path(path)) or path
