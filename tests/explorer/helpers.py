"""An explorer as its own process, or only its API, and files for it to follow."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from bnq import formats
from bnq.explorer.api import Api
from bnq.explorer.source import Source
from bnq.remedies import as_argument


@contextmanager
def explorer(network, *options):
    """The process, and its address."""
    command = [sys.executable, "-m", "bnq", "explore", str(network), "--no-browser", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def api_for(network, parameters=None, **settings):
    source = Source(str(network), None, parameters or {}, {"steps": None} | settings)
    return Api(source, as_argument)


def copy_of(example, folder):
    return Path(shutil.copy(formats.bundled_path(example), folder))


def replace_in(path, old, new):
    """Save the file as an editor does, so that it is never seen half written."""
    text, draft = path.read_text(), path.with_suffix(".draft")
    assert old in text
    draft.write_text(text.replace(old, new))
    draft.replace(path)
