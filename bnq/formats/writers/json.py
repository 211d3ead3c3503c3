"""The YAML format's keys as JSON, which is YAML too."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from bnq.errors import FileError
from bnq.formats.documents.keeping import to_dict
from bnq.model.network import Network


def write(network: Network) -> Iterator[str]:
    text = json.dumps(to_dict(network), ensure_ascii=False, indent=2)
    # YAML lacks these characters, or takes them for the end of a line.
    text = re.sub(
        "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda c: f"\\u{ord(c[0]):04x}", text
    )
    text = re.sub(
        r"\[\n([^\[\]{}]*)\n *\](?=,?\n)",
        lambda m: "[" + re.sub(r"\n *", " ", m[1].strip()) + "]",
        text,
    )
    if any(len(key.encode()) > 1000 for key in re.findall(r'(?m)^ *("(?:[^"\\]|\\.)*+"): ', text)):
        raise FileError("A row's label is too long to be read back from JSON. Write YAML.")
    yield text
