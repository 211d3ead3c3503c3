"""What a file may ask of bnq. Each limit is far above what real networks need."""

MAX_BYTES = 200_000_000  # of text, after gzip is undone
MAX_ENTRIES = 30_000_000  # numbers in all tables together, once `else` rows are spelt out
MAX_STATES = 3_000_000  # of all variables together, where a file gives only their number
MAX_PARENTS = 60  # of one table, since a NumPy array has at most 64 axes; noisy-MAX has no limit
MAX_DEPTH = 100  # of nested brackets, blocks or elements
CHARACTERS_PER_VALUE = 20  # A long text counts as several values in the limits below.
MAX_ALIASED = 1_000_000  # values that YAML's aliases repeat
MAX_INSTANTIATED = 300_000  # variables and instances that templates expand into
MAX_INSTANTIATED_VALUES = 10_000_000  # values in the definitions that templates expand into
MAX_EXPANDED = 2_000_000  # numbers in all tables written for noisy-MAX, where a format has none
MAX_PROBLEMS = 500  # listed for one file
