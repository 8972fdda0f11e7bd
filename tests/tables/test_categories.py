"""A category keeps its text, and is still recognised after another program has retyped it."""

import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pusolve import PusolveWarning, load_model
from pusolve.tables.files import delimited

CODES = [a + b for a in ("1", "01", "10", "+1") for b in ("", ".0", ".1", ".10", "E1", "E01")]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(CODES), min_size=2, unique=True))
def test_different_codes_are_different_levels(load, codes):
    data, _ = load("k,y\n" + "".join(f"{x},1\n" for x in codes), "--target y --categorical k")
    assert [data.encoder.feature_names[j] for j in data.X.argmax(axis=1)] == [
        f"k={x}" for x in codes
    ]


def test_a_code_is_one_level_where_only_the_end_of_a_long_file_shows_text(load, monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 1)
    data, _ = load("k,y\n" + "2E2,1\n" * 270_000 + "X1,3\n" * 280_000, "--target y")
    assert data.encoder.feature_names == ("k=2E2", "k=X1")


def fitted(cli, codes):
    Path("d.csv").write_text("k,y\n" + "".join(f"{x},{i}\n" for i, x in enumerate(codes)))
    cli("fit d.csv --target y --categorical k --lam 0.01 -o m.json")
    return json.loads(Path("m.json").read_text())


def test_new_rows_are_matched_by_text_first(cli):
    assert fitted(cli, ["1.1", "1.10", "1.2", "007"])["format_version"] == 3
    Path("new.csv").write_text("k\n1.1\n1.10\n7\n7.0\n1.20\n")
    result, model = cli("predict m.json new.csv --json"), load_model("m.json")
    coef = dict(zip(model.feature_names, model.coef, strict=True))
    expected = [coef["k=1.1"], coef["k=1.10"], coef["k=007"], coef["k=007"], 0]
    found = [row["prediction"] - model.intercept for row in result.json["rows"]]
    assert found == pytest.approx(expected)
    assert "'7' is read as '007'" in result.err and "'1.20' in line 6" in result.err
    with pytest.warns(PusolveWarning, match="is read as"):
        assert model.predict(pd.DataFrame({"k": [7]})) == result.json["rows"][2]["prediction"]


def test_the_first_releases_levels_match_any_spelling_as_they_did(cli):
    fields = fitted(cli, ["1.1", "200", "1"])
    assert fields["format_version"] == 3
    del fields["preprocessing"]["columns"][0]["verbatim"]
    Path("m.json").write_text(json.dumps(fields))
    Path("new.csv").write_text("k\n1.10\n2E2\nTRUE\n")
    new, old = (cli(f"predict m.json {x} --json").json["rows"] for x in ("new.csv", "d.csv"))
    assert [row["prediction"] for row in new] == [row["prediction"] for row in old]


def test_positives_from_another_program_share_the_levels(cli):
    Path("p.csv").write_text("k\n7.0\n8.0\n")
    Path("u.csv").write_text("k\n07\n08\n09\n")
    line = "fit --positives p.csv --unlabeled u.csv --categorical k --prior 0.3 --lam 1 --json"
    assert cli(line).json["feature_names"] == ["k=07", "k=08", "k=09"]


def test_a_category_keeps_its_text_among_positives_that_show_only_numbers(cli):
    Path("p.csv").write_text("k\n1.10\n1.10\n")
    Path("u.csv").write_text("k\n" + "1.1\n1.10\nA\nB\nC\n" * 2)
    report = cli("fit --positives p.csv --unlabeled u.csv --prior 0.2 --lam 1 --json").json
    assert max(zip(report["coef"], report["feature_names"], strict=True))[1] == "k=1.10"


def test_a_blank_can_be_a_feature(load):
    data, _ = load("a,g,b,y\n1,x,1,1\n,,2,2\n5,x,3,3\n", "--target y --missing indicate")
    assert data.encoder.feature_names == ("a", "a (missing)", "g=x", "g (missing)", "b")
    assert_array_equal(data.X, [[1, 0, 1, 0, 1], [3, 1, 0, 1, 2], [5, 0, 1, 0, 3]])
