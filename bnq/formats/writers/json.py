"""The YAML format's keys as JSON, which is YAML too."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from bnq.errors import FileError
from bnq.formats.documents.keeping import to_dict
from bnq.formats.writers.yaml import LONGEST_KEY
from bnq.model.network import Network

# YAML lacks these characters, or takes them for the end of a line.
_UNFIT_FOR_YAML = "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
_FLAT_LIST = r"\[\n([^\[\]{}]*)\n *\](?=,?\n)"
_KEY = r'(?m)^ *("(?:[^"\\]|\\.)*+"): '


def write(network: Network) -> Iterator[str]:
    text = json.dumps(to_dict(network), ensure_ascii=False, indent=2)
    text = re.sub(_UNFIT_FOR_YAML, lambda character: f"\\u{ord(character[0]):04x}", text)
    text = re.sub(_FLAT_LIST, _on_one_line, text)
    if any(len(key.encode()) > LONGEST_KEY for key in re.findall(_KEY, text)):
        raise FileError("A row's label is too long to be read back from JSON. Write YAML.")
    yield text


def _on_one_line(flat_list: re.Match[str]) -> str:
    return "[" + re.sub(r"\n *", " ", flat_list[1].strip()) + "]"
