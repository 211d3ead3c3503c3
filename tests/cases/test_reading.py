import csv
import gzip
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies
from pyarrow import parquet

import bnq
from bnq.cases import delimited, jsonlines, opening, words
from bnq.render.rows import write_rows
from tests.generators import seeds

pytestmark = pytest.mark.filterwarnings("ignore::bnq.BnqWarning")

CLEAN = "id,Cloudy,WetGrass\n007,true,false\n1.10,,true\nx y,false,\n"
ENGINE = bnq.Engine(bnq.load("sprinkler"))


@pytest.fixture
def score(tmp_path):
    def run(content, **options):
        path = tmp_path / "cases.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return ENGINE.score(path, "Rain", **options)

    return run


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(opening, "_FIRST_BYTES", 64)
    monkeypatch.setattr(delimited, "_MOST_PART_BYTES", 48)
    monkeypatch.setattr(jsonlines, "_PART_BYTES", 48)


def as_json_lines(text):
    rows = csv.DictReader(io.StringIO(text))
    return "".join(json.dumps({k: v for k, v in row.items() if v}) + "\n" for row in rows)


SAME_AS_CLEAN = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "excel": "\ufeffsep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Garden, week 3\n\n" + CLEAN,
    "title that names a variable": "Target,Rain,\n,,\n" + CLEAN,
    "title with another separator": "Cloudy, WetGrass, week 3\n" + CLEAN.replace(",", ";"),
    "title of more cells": "Report,Cloudy,WetGrass,week 3\n" + CLEAN,
    "title with a quote": '"Garden\n' + CLEAN,
    "empty rows": CLEAN.replace("\n1", "\n\n,,\n   \n1") + " , ,\n",
    "letter case": CLEAN.replace("true", "TRUE").replace("Cloudy", "cloudy"),
    "spaces": CLEAN.replace(",", ", ").replace("\n", " \n"),
    "quotes after spaces": CLEAN.replace(",true", ', "true"').replace(",Cloudy", ', "Cloudy"'),
    "marks": CLEAN.replace(",,", ",NA,").replace(",\n", ",?\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": CLEAN.replace("\n", ",\n", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": as_json_lines(CLEAN),
    "json booleans": as_json_lines(CLEAN).replace('"true"', "true"),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_scores_like_a_clean_one(score, name):
    found, clean = score(SAME_AS_CLEAN[name]), score(CLEAN)
    assert found["id"].to_pylist() == ["007", "1.10", "x y"]
    assert found.columns[3:] == clean.columns[3:]


def test_parquet_and_other_encodings(score):
    clean, file = score(CLEAN), io.BytesIO()
    parquet.write_table(
        pa.table({"Cloudy": [True, None, False], "WetGrass": ["false", "true", None]}), file
    )
    assert score(file.getvalue())["log_evidence"] == clean["log_evidence"]
    assert score(CLEAN.encode("utf-16"), encoding="utf-16") == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n", "No column is named after a variable"),
        ("T\n\n" + CLEAN + "\n9,true,soggy\n", r"line 8 \(row 4\), column WetGrass: .*'soggy'"),
        (CLEAN + "9,true\n", "line 5: This row has 2 cells and the header has 3"),
        (CLEAN + "9,9,true,true\n", "line 5: This row has 4 cells"),
        (CLEAN + '"9,true,true\n8,true,true\n', "line 5: A quote is never closed"),
        (CLEAN + '"9,true,true\nsaid "8",true,true\n', "line 5: A quote is never closed"),
        (CLEAN.encode() + b"\xe9,true,true\n", "line 5: This is not UTF-8"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (gzip.compress(CLEAN.encode())[:-9], "Cannot read"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1 and no more", "damaged Parquet"),
        ('[{"Rain": "true"}]', "JSON array"),
        ('{"Cloudy": "true"}\n{"Cloudy": \n', "line 2: This is not a JSON object"),
        ('{"Cloudy": "true"}\n\n{"Cloudy": 3}\n', r"line 3 \(row 2\), column Cloudy"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_cause(score, content, message):
    with pytest.raises(bnq.FileError, match=message):
        score(content)


def test_faults_late_in_a_file_have_their_own_line(score, small_parts):
    with pytest.raises(bnq.FileError, match=r"line 105 \(row 104\)"):
        score(CLEAN + "1,true,true\n" * 100 + "1,true,soggy\n")
    with pytest.raises(bnq.FileError, match=r"line 41: 'n' is 1\.5 here"):
        score('{"Cloudy": true, "n": 1}\n' * 40 + '{"n": 1.5}\n')
    with pytest.raises(bnq.FileError, match="line 41: The key 'Rain' first appears here"):
        score('{"Cloudy": "true"}\n' * 40 + '{"Rain": "true"}\n')


@pytest.mark.parametrize("number", ["0.123456789012345678901", "9007199254740993", "1e-400"])
def test_a_late_number_is_never_rounded(score, small_parts, number):
    above = '{"Cloudy": true, "x": 0.5}\n' * 40
    with pytest.raises(bnq.FileError, match=f"line 41: 'x' is {number} here.*no room for its"):
        score(above + f'{{"x": {number}}}\n')
    kept = score(above + '{"x": 0.30000000000000004}\n{"x": 1.2500000000000000000}\n{"x": 3}\n')
    assert kept["x"].to_pylist()[-3:] == [0.30000000000000004, 1.25, 3]


def test_a_column_of_invalid_unicode_is_refused():
    with pytest.raises(bnq.QueryError, match="invalid Unicode"):
        bnq.Engine(bnq.load("sprinkler")).score({"Cloudy": ["true"], "id": ["\ud800"]}, "Rain")


def test_a_header_alone_gives_no_rows(score):
    assert score("Cloudy,id\n").shape == (0, 6)


def test_a_stray_quote_is_text(score, small_parts):
    rows = '5" pipe,true\n"two\nlines",false\n' * 30
    assert score("id,Cloudy\n" + rows)["id"].to_pylist() == ['5" pipe', "two\nlines"] * 30


def test_cells_stay_as_typed_beside_odd_quotes(score):
    notes = ['"Big" Joe', "  indented", "x" * 200_000]
    rows = "".join(f'{note}, "true",\n' for note in notes)
    assert score("id,Cloudy,\n" + rows)["id"].to_pylist() == notes


@pytest.mark.parametrize(
    "values",
    [
        ["123456789012345678901234", "1"],
        ["9007199254740993", "0.5"],
        ["1.10", "1e400", "0.1234567890123456789012"],
        ["1.5", "true"],
        ["1", '"1"', "[1.0]"],
        ['{"a": 1}', '{"b": null}', "{}"],
    ],
)
def test_json_values_stay_as_typed(score, values):
    table = score("".join(f'{{"id": {value}, "Cloudy": true}}\n' for value in values))
    for format in ("parquet", "json"):
        file = io.BytesIO()
        write_rows(file, format, table.schema, table.to_batches())
        table = score(file.getvalue())
    lines = file.getvalue().decode().splitlines()
    assert [line.partition(', "Cloudy"')[0] for line in lines] == [f'{{"id": {v}' for v in values]


@settings(max_examples=100)
@given(rng=seeds)
def test_short_words_are_split_into_their_cells(rng, monkeypatch):
    monkeypatch.setattr(words, "_BYTES_AT_ONCE", 100)
    monkeypatch.setattr(words, "_MOST_AWKWARD", 1)

    def column(longest, distinct):
        texts = ["".join(rng.choice(list("ab ,é"), rng.integers(longest))) for _ in range(distinct)]
        return rng.choice(texts, 50).tolist()

    columns = [column(rng.integers(1, 12), rng.integers(1, 40)) for _ in range(rng.integers(2, 6))]
    text = "".join(";".join(row) + rng.choice(["\n", "\r\n"]) for row in zip(*columns))
    found = words.split_words(text.encode(), ";", (rng.random(len(columns)) < 0.8).tolist())
    assert [column.to_pylist() for column in found] == columns


@settings(max_examples=60)
@given(
    texts=strategies.lists(strategies.text("a,;\t\"'\n\r=-1 é"), min_size=1, max_size=25),
    format=strategies.sampled_from(["csv", "tsv", "json", "parquet"]),
)
def test_any_text_survives_writing_and_reading(score, small_parts, texts, format):
    batch, file = pa.record_batch({"note": texts, "Cloudy": ["true"] * len(texts)}), io.BytesIO()
    write_rows(file, format, batch.schema, [batch])
    assert score(file.getvalue())["note"].to_pylist() == texts
