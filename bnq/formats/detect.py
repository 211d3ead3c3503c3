"""Telling a file's format from its content, and what to do if bnq does not read that format."""

import re
from contextlib import suppress

_FIRST_WORDS = {
    "uai": ("bayes", "markov"),
    "dne": ("bnet", "define"),
    "dsc": ("belief", "diagnostic", "trouble"),
    "bif": ("network", "variable", "probability"),
    "net": ("net", "class", "node", "discrete", "continuous", "decision", "utility", "potential"),
}
_SMILE = re.compile(r"<smile[\s>]")  # the root element of XDSL
# This skips the comments of every format, and takes the first word or mark after them.
# A first word before a colon is a YAML key, unless a block opens on its line, as in `network :x {`.
_OPENING = re.compile(
    r"(?:\s++|(?://|[%#]|c(?!\S))[^\n]*+|/\*.*?\*/)*+(<|@|(\w++)(?!\s*+:(?![^\s{]*+ ?\{\s*\n)))?",
    re.S,
)

_HEAD = 2000  # bytes, within which each of these formats shows itself
_BZIP2_BLOCK = 1 << 20  # bzip2 unpacks nothing before it has a whole block

_FROM_AGENA = (
    "bnq knows of no export from AgenaRisk that it reads. Read the tables of a .cmpx file with "
    "AgenaRisk's Python package, pyagena, and give them to bnq.from_dict."
)
_ADVICE = {
    rb"// ~->\[NETA": "This is Netica's binary format. In Netica, save it as .dne.",
    rb"RD[ABX][23]\r?\n[ABX]\r?\n|X\n\0\0\0[\2\3]|A\r?\n[23]\r?\n[0-9]+\r?\n": (
        "This is a file of R's objects. Open it in R, with load() for .rda and .RData or readRDS() "
        'for .rds. Then export the network with bnlearn\'s write.bif("network.bif", fitted) or '
        'gRain\'s saveHuginNet(network, "network.net").'
    ),
    rb'\s*\{\s*(?:"type"\s*:\s*"\w+"\s*,\s*)?"GumJsonVersion"\s*:|.{8}[\x80-\x8f]\xaeGumJsonV': (
        "This is pyAgrum's own format. Export it in Python with "
        'pyagrum.saveBN(pyagrum.loadBN(path), "network.bifxml"), or with saveID and loadID for an '
        "influence diagram."
    ),
    rb"\s*(?:<[?!][^>]*+>\s*)*+<ProbModelXML": (
        "This is OpenMarkov's ProbModelXML. OpenMarkov exports no format that bnq reads, so copy "
        "its tables into a YAML file. `bnq convert sprinkler` prints an example."
    ),
    rb'\s*\{\s*"model"\s*:\s*\{': f"This is an AgenaRisk (agena.ai) model. {_FROM_AGENA}",
}
_OLD_AGENA = f"This is an AgenaRisk model. In AgenaRisk, save it as .cmpx. {_FROM_AGENA}"


def detect(text: str) -> str:
    """One of the keys of `_FIRST_WORDS`, "xdsl", "xmlbif", "arff", or else "yaml"."""
    opening = _OPENING.match(text)
    if not opening or not opening[1]:
        return "yaml"
    if opening[1] == "@":
        return "arff" if text[opening.end() :][:8].lower() == "relation" else "yaml"
    if opening[1] == "<":
        return "xdsl" if _SMILE.search(text, 0, 100_000) else "xmlbif"
    word = opening[2].lower()
    if word == "decision" and text[opening.end() :][:20].split()[:1] == ["network"]:
        return "dsc"
    # MSBNx opens its DSC files like BIF, but goes on with `node` blocks.
    if word == "network":
        block = re.search(r"(?:^|\})[ \t]*+(node|variable)\s", text, re.M)
        return "dsc" if block and block[1] == "node" else "bif"
    return next((name for name, words in _FIRST_WORDS.items() if word in words), "yaml")


def foreign_advice(data: str | bytes, name: str) -> str | None:
    """Which tool this file is from, and how to get its network out. None for any other file."""
    head = data[:_HEAD].encode(errors="replace") if isinstance(data, str) else _unpacked_head(data)
    head = head.removeprefix(b"\xef\xbb\xbf")
    for signature, advice in _ADVICE.items():
        if re.match(signature, head, re.S):
            return advice
    # AgenaRisk's older format has no published signature, so only its name tells it.
    if name.lower().endswith(".cmp") and b"variables" not in head:
        return _OLD_AGENA if detect(head.decode(errors="replace")) == "yaml" else None
    return None


def _unpacked_head(data: bytes) -> bytes:
    """R may pack its files with bzip2 or xz. Any gzip has been undone already."""
    if data.startswith(b"BZh"):
        import bz2

        with suppress(OSError):
            return bz2.BZ2Decompressor().decompress(data[:_BZIP2_BLOCK], _HEAD)
    if data.startswith(b"\xfd7zXZ\0"):
        import lzma

        with suppress(lzma.LZMAError):
            return lzma.LZMADecompressor().decompress(data[:_BZIP2_BLOCK], _HEAD)
    return data[:_HEAD]
