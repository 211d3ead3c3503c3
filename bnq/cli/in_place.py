"""An input may be replaced by its update only if the update has all that the input had."""

from typing import Any

from bnq.errors import FileError


def require_no_loss(role: str, options: dict[str, Any]) -> None:
    """The output is the very file that the command reads as its "network" or its "cases"."""
    path = options["output"]
    loss = _network_loss(path, options) if role == "network" else _table_loss(path, options)
    if loss:
        raise FileError(
            f"{path} is an input of this command, and writing over it would lose {loss}. Write to "
            "another file."
        )


def _network_loss(path: str, options: dict[str, Any]) -> str | None:
    from bnq.formats import writer_name
    from bnq.formats.rewriting import loss_in_rewriting
    from bnq.formats.source import read_bytes, to_text

    if options.get("steps") is not None:
        return "the network over time, of which only some unrolled steps would remain"
    if options.get("expand"):
        return "the form in which it is written, with any comments, parameters and templates"
    text = to_text(read_bytes(path), path, options["encoding"])
    return loss_in_rewriting(text, writer_name(options.get("to"), path))


def _table_loss(path: str, options: dict[str, Any]) -> str | None:
    from bnq.data.files.rewriting import loss_in_rewriting

    if options.get("explain"):
        return "its rows, of which only an explanation would remain"
    return loss_in_rewriting(path, options["encoding"])
