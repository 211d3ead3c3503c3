"""Bad files: the line, the cause, the limits, and never another kind of error."""

import gzip
import random
import re
import tracemalloc
import warnings

import pytest

import bnq
from bnq.formats import source
from tests.formats.samples import NAMES, refusal, sample


@pytest.mark.parametrize(
    ("name", "old", "new", "line", "cause"),
    [
        ("bnlearn.bif", "0.6, 0.4", "0.6, 0.04", 23, "given Soil=loam, Rain=dry sum to 0.64"),
        ("bnlearn.bif", "0.6, 0.4", "1.5, -0.5", 23, "negative"),
        ("bnlearn.bif", "0.6, 0.4", "0,6, 0,4", 23, "has 4 numbers. Give 2"),
        ("bnlearn.bif", "0.6, 0.4", "nan, 0.4", 23, "'nan' is not a number"),
        ("bnlearn.bif", "0.6, 0.4", "1e-400, 1", 23, "out of range"),
        ("bnlearn.bif", "(loam, dry)", "(lome, dry)", 23, "Did you mean loam?"),
        ("bnlearn.bif", "(loam, dry)", "(loam, wet)", 23, "line 20 also covers"),
        ("bnlearn.bif", "(loam, dry) 0.6, 0.4;", "", 18, "no row for Soil=loam, Rain=dry"),
        ("bnlearn.bif", "| Soil", "| Soyl", 18, "Did you mean Soil?"),
        ("bnlearn.bif", "0.95;\n}", "0.95;", 18, "never closed"),
        ("javabayes.bif", "0.45 0.1", "0.45 x", 12, "'x' is not a number"),
        ("namespaced.xml", "0.05 0.95", "0.5 0.95", 14, "sum to 1.45"),
        ("namespaced.xml", "</FOR>", "</FUR>", 9, "mismatched tag"),
        ("genie.xdsl", "0.35 0.65", "0.35", 7, "has 1 number"),
        ("hugin.oobn", "( 9 1 )", "( 0 0 )", 15, "sum to 0"),
        ("netica.dne", "parents = (Soil, Rain);", "parents = (Soil, Rain)", 19, "runs on"),
        ("bnlearn.dsc", "(1, 1)", "(0, 0)", 22, "line 18 also covers"),
        ("bnlearn.dsc", "(2, 1)", "(3, 1)", 23, "Use 0 to 2"),
        ("standard.uai", "12", "11", 9, "size of the next table"),
        ("standard.uai", "0.35 0.65", "0.85 0.65", 15, "sum to 1.5"),
        ("plain.yaml", "[0.6, 0.4]", "[0.6 0.4]", 18, "Put commas"),
        ("plain.yaml", "[0.6, 0.4]", "[60, 40]", 18, "25%"),
        ("plain.yaml", "[0.6, 0.4]", "[0.6, 1/0]", 18, "divides by zero"),
        ("plain.yaml", "[0.6, 0.4]", "[1_0, 0]", 18, "not a number"),
        ("plain.yaml", "[0.6, 0.4]", "0.6", 18, "in brackets"),
        ("plain.yaml", "[0.6, 0.4]", "[0.6, 0.4", 18, "not closed"),
        (
            "plain.yaml",
            "Soil=loam, Rain=dry",
            "Soil=loam",
            18,
            "rows that disagree on Soil=loam, Rain=wet",
        ),
        ("plain.yaml", "Soil=loam, Rain=dry", "loam, dry", 18, "as in `Soil=loam`"),
        ("plain.yaml", "Soil=loam, Rain=dry", "Soil=loam, Rain=wet", 18, "given on line 17"),
        ("plain.yaml", "    label:", "    lable:", 11, "Did you mean label?"),
        ("plain.yaml", "[good, poor]", "[good, good]", 12, "used twice"),
        ("plain.yaml", "[good, poor]", "[>5, poor]", 12, "quote a name"),
        ("plain.yaml", "[good, poor]", "[!low x, poor]", 12, "YAML tag"),
        ("plain.yaml", "name: Farm", "format: 2", 1, "format: 1"),
        ("plain.yaml", "[0.35, 0.65]", "{else: wet}\n    parents: [Crop]", 10, "Crop -> Rain"),
        ("fancy.yaml", "[good, poor]", "[*crop]", 11, "no finished anchor"),
        ("fancy.yaml", "format: 1", "format: 1\n---", 3, "second YAML document"),
    ],
)
def test_a_fault_has_its_line_and_cause(name, old, new, line, cause):
    message = refusal(sample(name, (old, new)))
    assert message.startswith(f"net, line {line}: ")
    assert cause in message
    assert "\nnet" not in message  # one fault makes one problem


def test_check_finds_every_problem_in_one_run(tmp_path):
    changes = ("0.2, 0.5", "0.2, 0.495"), ("0.35", "x"), ("0.3, 0.7", "0.3"), ("0.9, 0.1", "0.9, 9")
    (tmp_path / "net").write_text(sample("plain.yaml", *changes, ("Soil=sand", "Soil=snad")))
    problems = [(problem.line, problem.is_warning) for problem in bnq.check(tmp_path / "net")]
    assert problems == [(5, True), (9, False), (15, False), (17, False), (19, False)]


def many_parents(count):
    causes = [f"C{number}" for number in range(count)]
    lines = [f"variable {name} {{ type discrete [2] {{ a, b }}; }}" for name in ("E", *causes)]
    return f"network N {{}} {' '.join(lines)} probability (E | {','.join(causes)}) {{default 1,0;}}"


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (many_parents(40), "limit of 30,000,000 numbers"),
        (many_parents(70), "more than 60 parents"),
        ("variables: " + "[" * 100_000, "nested"),
        ("<BIF>" + "<a>" * 300_000, "nested"),
        ("bnet N {" + "a {" * 100_000, "nested"),
        (ALIASES, "Aliases"),
        ('<!DOCTYPE BIF [<!ENTITY a "aa">]><BIF>&a;</BIF>', "entities"),
        ("BAYES 1 20000000 1", "states"),
        ("MARKOV 9 " + "100 " * 9 + "1 9 0 1 2 3 4 5 6 7 8 1e18 1", "ends before"),
        ("bnet N { node X { numstates = 99999999999; }; };", "states"),
    ],
    ids=lambda value: value[:20],
)
def test_input_past_a_limit_is_refused_in_little_memory(text, cause):
    tracemalloc.start()
    message = refusal(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cause in message
    assert peak < 20e6


def test_a_gzip_bomb_is_refused(monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 20_000_000)
    assert "more than 20 MB" in refusal(gzip.compress(bytes(1_000_000)) * 1000)
    assert "damaged" in refusal(gzip.compress(b"variables:")[:-9])


MARKS = [
    *'{}()[];,|"#%*&!:=<>/\\\n\t\0-',
    "/*",
    "//",
    "<!--",
    "1e999",
    "-1",
    "9" * 5000,
    "²",
    " 0 ",
]


def mutated(text, rng):
    pieces = re.findall(r"[\w.]+|\s+|.", text) if rng.random() < 0.7 else text.splitlines(True)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(pieces) + 1)
        new = rng.choice([[], [rng.choice(MARKS)], [rng.choice(pieces or MARKS)]])
        pieces[start : start + rng.choice([0, 1, 1, 1, 3, 30])] = new
    return "".join(pieces)


def fuzz(text, rng, rounds):
    """How many mutations were refused. Any error but a FileError escapes."""
    refused = 0
    for _ in range(rounds):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", bnq.BnqWarning)
            try:
                bnq.loads(mutated(text, rng))
            except bnq.FileError as error:
                assert all(line.isprintable() for line in str(error).split("\n"))
                refused += 1
    return refused


@pytest.mark.parametrize("name", NAMES)
def test_mutated_files_raise_only_file_errors(name):
    assert 0 < fuzz(sample(name), random.Random(name), 300) < 300


@pytest.mark.filterwarnings("ignore::bnq.BnqWarning")
@pytest.mark.parametrize("name", ["fever", "wildcatter"])
@pytest.mark.parametrize("format", ["yaml", "xmlbif", "net", "xdsl"])
def test_mutated_decisions_and_noisy_max_raise_only_file_errors(name, format):
    assert 0 < fuzz(bnq.dumps(bnq.load(name), format), random.Random(name), 200) < 200
