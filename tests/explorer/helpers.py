"""An explorer as its own process, and a browser."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

SETTLED = "body[aria-busy=false]"


@contextmanager
def explorer(network, *options):
    """The process, and its address."""
    command = [sys.executable, "-m", "bnq", "explore", str(network), "--no-browser", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            yield run, run.stdout.readline().strip()
        finally:
            run.kill()


def chromium_path():
    return next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path())
