"""The one parser of queries, evidence, the labels of rows, and formulas.

It works by recursive descent, straight from the text and with no list of tokens, because where a
name ends depends on the names that are declared. The longest declared name that fits always wins.
So a state may be called `black or white`, and a variable `A-B` or `not`.

Each module's class builds on the one before it:

| Module | Reads |
|---|---|
| `scanner` | characters, and reports an error at a position |
| `findings` | the names of variables and states, and findings such as `X=x` |
| `formulas` | conditions and arithmetic |
| `queries` | lists of terms, and whole queries |
"""

from bnq.query.parser.findings import Vocabulary
from bnq.query.parser.queries import CombinedQueryError, Parser, Sentence
from bnq.query.parser.scanner import NotationError

__all__ = ["CombinedQueryError", "NotationError", "Parser", "Sentence", "Vocabulary"]
