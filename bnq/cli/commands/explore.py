"""bnq explore"""

from __future__ import annotations

from threading import Thread
from typing import Any

import click

from bnq.cli import options as shared
from bnq.cli.command import Command
from bnq.cli.messages import as_flag
from bnq.errors import BnqError


@click.command(cls=Command, times_itself=True)
@shared.network_argument
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[any free one]"
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@shared.steps_option
@shared.budget_options
@shared.encoding_option
def explore(
    network: str, port: int, no_browser: bool, encoding: str | None, **settings: Any
) -> None:
    """Click on a network in the browser, and watch the beliefs move.

    It serves this machine alone, and follows the file as you save it. Ctrl-C ends it.

    \b
      bnq explore asia
    """
    try:
        from bnq.explorer.api import Api
        from bnq.explorer.server import Server
        from bnq.explorer.source import Source
    except ModuleNotFoundError as error:
        raise BnqError(
            f"The explorer needs {error.name}. In your clone of bnq, run: pip install '.[explore]'"
        ) from None
    source = Source(network, encoding, shared.parameter_settings(), settings)
    server = Server(Api(source, as_flag), port)
    thread = server.start()
    click.echo(server.address)
    click.echo("Ctrl-C ends the explorer.", err=True)
    if not no_browser:
        import webbrowser

        Thread(target=webbrowser.open, args=(server.address,), daemon=True).start()
    while thread.is_alive():
        thread.join(0.2)  # on Windows, an endless wait cannot be interrupted
