"""The keys `fitted`: how a network was made, and what the cases said of each variable."""

import binascii
import re

import numpy as np

from bnq.formats.draft import Draft
from bnq.formats.readers.yaml.tree import Item, Value
from bnq.model.factors import Floats
from bnq.model.provenance.fitted import FitStatistics, Provenance

_MATRIX = re.compile(r"([1-9][0-9]{0,8}) rows (float16|float32) ([A-Za-z0-9+/=]+)")


def read_provenance(draft: Draft, item: Item) -> Provenance:
    """The key `fitted` at the top of the file."""
    record = Provenance()
    for key, (value, line) in _fields(draft, item, Provenance._fields).items():
        try:
            record = record._replace(**{key: _provenance_field(key, value)})  # type: ignore[arg-type]
        except (ValueError, TypeError):
            _report_damage(draft, key, line)
    return record


def read_statistics(draft: Draft, item: Item) -> FitStatistics:
    """The key `fitted` of one variable."""
    arrays = {}
    for key, (value, line) in _fields(draft, item, FitStatistics._fields).items():
        try:
            arrays[key] = _array(value)
        except (ValueError, TypeError):
            _report_damage(draft, key, line)
    return FitStatistics(**arrays)


def _fields(draft: Draft, item: Item, keys: tuple[str, ...]) -> dict[str, Item]:
    fields = item.value if isinstance(item.value, dict) else {}
    if not fields:
        _report_damage(draft, "fitted", item.line)
    for key in fields.keys() - set(keys):
        _report_damage(draft, key, fields[key].line)
    return {key: field for key, field in fields.items() if key in keys}


def _report_damage(draft: Draft, key: str, line: int) -> None:
    draft.error(
        line,
        f"`{key[:40]}` is not as bnq writes it when it fits a network. Fit the network again, or "
        "remove this `fitted` and all that stands under it.",
    )


def _provenance_field(key: str, value: Value) -> object:
    if key in ("options", "gaps") and isinstance(value, dict):
        return tuple([(name, _text(option.value)) for name, option in value.items()])
    if key.endswith("_arrows") and isinstance(value, dict):
        return tuple(
            [(parent, child) for child, item in value.items() for parent in _names(item.value)]
        )
    if key in ("hidden", "features", "kept", "too_few_states"):
        return _names(value)
    if key in ("options", "gaps") or key.endswith("_arrows"):
        raise TypeError
    field_type = {"rows": int, "log_likelihood": float}.get(key, str)
    return field_type(_text(value))


def _text(value: Value) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _names(value: Value) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise TypeError
    return tuple(map(_text, value))


def _array(value: Value) -> Floats:
    """A list of numbers, or a matrix as its count of rows, its type and its bytes in base 64."""
    if isinstance(value, list):
        array = np.array(value, float)
    elif matrix := _MATRIX.fullmatch(_text(value)):
        number_type = np.dtype(matrix[2]).newbyteorder("<")
        array = np.frombuffer(binascii.a2b_base64(matrix[3]), number_type)
        array = array.reshape(int(matrix[1]), -1)
    else:
        raise ValueError
    if not np.isfinite(array).all() or (isinstance(value, list) and array.ndim != 1):
        raise ValueError
    return array
