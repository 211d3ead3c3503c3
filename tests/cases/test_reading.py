import csv
import gzip
import io
import json
import math

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies
from pyarrow import parquet
from pytest import approx

import bnq
from bnq.data.files import delimited, jsonlines
from bnq.data.writing import write_rows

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
    monkeypatch.setattr("bnq.data.files.text._FIRST_BYTES", 64)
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
    "marks of other tools": CLEAN.replace(",,", ",#N/A,").replace(",\n", ",*\n"),
    "netica": "// ~->[CASE-1]->~\n\nid   Cloudy\t WetGrass // wet\n 007 #0 false\n/* a\nb */\n"
    '1.10\t\t*  true // true\n"x y" false *',
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "json lines": as_json_lines(CLEAN),
    "json booleans": as_json_lines(CLEAN).replace('"true"', "true"),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_scores_like_a_clean_one(score, name):
    scored, clean = score(SAME_AS_CLEAN[name]), score(CLEAN)
    assert scored["id"].to_pylist() == ["007", "1.10", "x y"]
    assert scored.columns[3:] == clean.columns[3:]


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
        (CLEAN.encode("utf-16"), "encoding="),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "Cannot read"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1 and no more", "may be damaged"),
        ('[{"Rain": "true"}]', "JSON array"),
        ("% Weka\n@relation garden\n@data\n", "ARFF"),
        ('{"Cloudy": "true", "Cloudy": "false"}\n', "line 1: The key 'Cloudy' is given twice"),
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
    with pytest.raises(bnq.FileError, match=f"line 41: 'x' is {number} here.*no room for"):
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


@settings(max_examples=60)
@given(
    texts=strategies.lists(strategies.text("a,;\t\"'\n\r=-1 é"), min_size=1, max_size=25),
    format=strategies.sampled_from(["csv", "tsv", "json", "parquet"]),
)
def test_any_text_survives_writing_and_reading(score, small_parts, texts, format):
    batch, file = pa.record_batch({"note": texts, "Cloudy": ["true"] * len(texts)}), io.BytesIO()
    write_rows(file, format, batch.schema, [batch])
    assert score(file.getvalue())["note"].to_pylist() == texts


INCOME = "variables:\n  Income: {formula: 'normal(0, 1000000)'}\n"


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.200,5", "980,1", "-1.234.567,25"], [1200.5, 980.1, -1234567.25]),
        (["1\xa0200,5", "980,1", "12\u202f500"], [1200.5, 980.1, 12500]),
        (["1 200,500", "1 200.5"], [1200.5, 1200.5]),
        (["1'200.50", "3’000", "7.5"], [1200.5, 3000, 7.5]),
    ],
)
def test_thousands_may_be_divided_as_in_europe(cells, numbers):
    engine = bnq.Engine(bnq.loads(INCOME))
    scores = [engine.score({"Income": column})["log_evidence"] for column in (cells, numbers)]
    assert scores[0].to_pylist() == scores[1].to_pylist()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.200,5", "2.500"], r"2\.500 could be 2\.5 or 2500, since the column also has 1\.200,5"),
        (["1\xa0200,5", "2.500"], r"2\.500 could be"),
        (["1.234.567", "2.500"], "not plainly one"),
        (["110 001"], "not plainly one"),
    ],
)
def test_thousands_that_are_in_doubt_are_refused(cells, message):
    with pytest.raises(bnq.FileError, match=message):
        bnq.Engine(bnq.loads(INCOME)).score({"Income": cells})


def test_a_path_in_an_ordinary_file_is_no_comment(score):
    assert score("id,Cloudy\n//server/share,true\n")["id"].to_pylist() == ["//server/share"]


@pytest.mark.parametrize("cell", ["1.5E+00", "1,5", "+1.50"])
def test_a_number_is_the_state_of_that_value(cell):
    network = bnq.Network([bnq.Variable("Dose", ("0.5", "1.5"), (), [0.75, 0.25])])
    assert bnq.Engine(network).score({"Dose": [cell]})["log_evidence"].to_pylist() == [
        math.log(0.25)
    ]


@pytest.mark.parametrize("index", ["shuffled", "sliced", "named", "two levels"])
def test_scores_go_back_to_the_rows_of_their_frame(index):
    import pandas as pd

    frame = pd.DataFrame({"Cloudy": ["true", "false", "false"], "a": [7, 8, 9], "b": list("xyz")})
    frame = {
        "shuffled": frame.iloc[[1, 0, 2]],
        "sliced": frame.iloc[::-1],
        "named": frame.set_index("a"),
        "two levels": frame.set_index(["a", "b"]).iloc[[2, 0, 1]],
    }[index]
    frame = frame.assign(p=ENGINE.score(frame, "Rain").to_pandas()["P(Rain=true)"])
    assert frame["p"].tolist() == approx([0.8 if c == "true" else 0.2 for c in frame["Cloudy"]])


def test_intervals_and_ordered_categories_keep_their_order():
    import pandas as pd

    sizes = pd.Categorical(["small", "large", "medium"] * 4, ["small", "medium", "large"], True)
    ages = pd.cut([3, 30, 7, math.nan] * 3, [0, 5, 10, 50])
    frame = pd.DataFrame({"C": ["a", "b"] * 6, "Size": sizes, "Age": ages})
    network = bnq.fit(frame, naive_bayes="C")
    assert network["Size"].states == ("small", "medium", "large")
    assert network["Age"].states == ("(0, 5]", "(5, 10]", "(10, 50]")
    assert bnq.Engine(network).score(frame, "C")["log_evidence"].null_count == 0


def test_the_folds_of_a_dataset_part_its_cases_and_keep_their_lines(tmp_path):
    (tmp_path / "c.csv").write_text(
        "Title\nid,Cloudy\n1,true\n\n2,false\n3,true\n4,soggy\n5,true\n"
    )
    cases = bnq.Dataset(tmp_path / "c.csv")
    ids = [[part.table["id"].to_pylist() for part in fold] for fold in cases.folds(2)]
    assert sorted(ids[0][1] + ids[1][1]) == sorted(ids[0][0] + ids[0][1]) == list("12345")
    assert ENGINE.score(cases.take([0, 1]), "Rain")["P(Rain=true)"].to_pylist() == approx(
        [0.8, 0.2]
    )
    with pytest.raises(bnq.FileError, match=r"c.csv, line 7 \(row 4\), column Cloudy"):
        bnq.fit(cases.take([4, 3]), "sprinkler")
