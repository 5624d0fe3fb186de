import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leakprint as lp
from leakprint.domains.inferring import infer_columns
from leakprint.storage.saving import decode, encode

rng = np.random.default_rng(0)
ORDERS = pd.DataFrame(
    {
        "buyer": [f"Buyer {number % 50}" for number in range(200)],
        "country": rng.choice(["NO", "NA", "PE"], 200),
        "zip": rng.choice(["02139", "94305"], 200),
        "paid": rng.random(200) < 0.5,
        "month": np.arange(200) % 12 + 1,
        "spent": np.append(rng.uniform(0.3, 49.7, 199), np.nan),
        "day": pd.date_range("2024-01-20", periods=200),
        "at": pd.date_range("2024-03-05 08:00", periods=200, freq="h"),
    }
)
SCHEMA = lp.Table(
    {
        "buyer": lp.Text(),
        "country": lp.Categories(["NA", "NO", "PE"]),
        "zip": lp.Categories(["02139", "94305"]),
        "paid": lp.Categories([False, True]),
        "month": lp.Box(1, 12, integer=True),
        "spent": lp.Box(0, 50, nullable=True),
        "day": lp.Dates("2024-01-01", "2024-08-31"),
        "at": lp.Dates("2024-03-01 00:00", "2024-03-31"),
    }
)


def saved(path, write):
    write(path)
    return path


@pytest.mark.parametrize(
    "form",
    [
        lambda _: ORDERS,
        lambda _: ORDERS.convert_dtypes(),
        lambda _: pl.from_pandas(ORDERS).lazy(),
        lambda _: ORDERS.astype(object).where(ORDERS.notna(), None).to_dict("list"),
        lambda folder: saved(folder / "a.csv", ORDERS.to_csv),
        lambda folder: saved(folder / "a.csv", lambda path: ORDERS.to_csv(path, sep=";", decimal=",")),
        lambda folder: saved(folder / "a[1].parquet", ORDERS.sample(frac=1, random_state=0).to_parquet),
    ],
)
def test_every_form_of_a_table_gives_one_schema_which_holds_it(form, tmp_path, capsys):
    table = lp.Table.like(given := form(tmp_path))
    assert table == SCHEMA == eval(capsys.readouterr().err, {"lp": lp})
    assert lp.Records(5, table, "replace", background=given).total_rows == 205


def test_no_name_and_no_row_reaches_a_saved_result(tmp_path):
    task = lp.Records(5, lp.Table.like(ORDERS), "add-remove", frame="pandas")
    lp.audit(len, task, lp.DP(1.0), rng=0).save(tmp_path / "result.json")
    text = (tmp_path / "result.json").read_text()
    assert ("Buyer" in text, str(ORDERS["spent"].max())[:5] in text, "02139" in text) == (False, False, True)


@pytest.mark.parametrize(
    ("header", "listed"),
    [
        ("buyer", False),
        ("Last Name", False),
        ("customer_id", False),
        ("product_name", True),
        ("user_tier", True),
    ],
)
def test_a_few_people_with_many_rows_are_no_labels(header, listed, capsys):
    lp.Table.like({header: ["Ada", "Bo", "Cy"] * 50})
    assert ("Ada" in capsys.readouterr().err) == listed


def test_a_label_that_was_left_out_is_named_as_untried_and_may_be_public():
    sample = {"illness": ["flu", "cold"] * 50 + ["gout"]}
    table = lp.Table.like(sample)
    assert "rare in the sample" in table.untried()[0]
    assert lp.Records(5, table, "replace", examples=sample).domain.columns["illness"].count == 3


ADULTS = {
    "age": np.append(rng.integers(25, 80, 198), [18, 87]),
    "pay": np.append(rng.uniform(15, 900, 199), 1_234_567),
    "day": np.datetime64("2024-01-20") + np.arange(200),
    "year": np.full(200, 2024),
}


def test_a_guess_that_is_wider_than_the_code_assumes_does_not_refute_it():
    """Seeded; the false-alarm rate is 0.001."""
    noise, table = np.random.default_rng(1), lp.Table.like(ADULTS)

    def total_age(rows):
        assert all(
            ADULTS[name].min() <= each.min() <= each.max() <= ADULTS[name].max()
            for name, each in rows.items()
        )
        return rows["age"].sum() + noise.laplace(0, 87)

    def audit(table):
        return lp.audit(
            total_age, lp.Records(5, table, "add-remove"), lp.DP(1), max_calls=800, explain=False, rng=0
        )

    result = audit(table)
    assert (result.refuted, result.raised, table.columns["age"]) == (False, 0, lp.Box(10, 90, integer=True))
    assert "values beyond the sample's (state the bounds)" in result.untried
    assert audit(lp.Table(table.columns | {"age": lp.Box(25, 90, integer=True)})).refuted


def test_what_is_tried_covers_the_usual_rows_shows_no_outlier_and_is_saved():
    table = decode(encode(lp.Table.like(ADULTS)))
    assert table.columns["pay"].corners.ravel().tolist() == [50, 1_200_000]
    assert lp.Table(table.columns, enforced=True).columns["pay"].corners.ravel().tolist() == [0, 1_300_000]


@pytest.mark.parametrize(
    ("values", "domain"),
    [
        (["Ada", "Bo", "Cy"], lp.Text()),
        (pd.Categorical([f"name {n}" for n in range(99)]), lp.Text()),
        (["ada@example.org", "bo@example.org"] * 50, lp.Text()),
        (["flu", "cold"] * 50 + ["a rare illness"], lp.Categories(["cold", "flu"])),
        ([[0.6, -0.8], [0.1, 0]], lp.Ball(2)),
        (pd.Categorical(["b", "a"] * 2), lp.Categories(["a", "b"], categorical=True)),
        (pd.Categorical(["S", "M"] * 2, ["S", "M"], True), lp.Categories(["S", "M"], categorical="ordered")),
        (pd.array([True, None]), lp.Categories([False, True], nullable=True)),
        (pd.array([23, None, 87]), lp.Box(20, 90, integer=True, nullable=True)),
        ([18] * 10 + [87], lp.Box(18, 90, integer=True)),
        ([81_234.5], lp.Box(80_000, 90_000)),
        ([0.011, 0.29, np.inf], lp.Box(0.01, 0.29, nan=True)),
        ([[0.5, -0.99], [0.97, 0]], lp.Box(-1, 1, dim=2)),
        (
            pd.to_datetime(["2024-02-01 00:30"]).tz_localize("Europe/Oslo"),
            lp.Dates("2024-02-01", "2024-02-29", "Europe/Oslo"),
        ),
    ],
)
def test_a_column_gets_the_domain_that_it_seems_to_have(values, domain):
    assert lp.Table.like(pd.DataFrame({"x": values, "other": 1}), ["x"]).columns == {"x": domain}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "day\n01/02/2024\n03/02/2024\n",
            "dates such as 2024-01-31, but line 2 .* '01/02/2024'.*column 'day'",
        ),
        ('pay\n900\n"1,200.50"\n', "line 3 of .* has '1,200.50'"),
        ("pay\n1\n2\n?\n", "line 4 of .* has '.'"),
        ("a,b\n", "must hold some rows"),
    ],
)
def test_a_file_is_not_misread(text, words, tmp_path):
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(lp.UsageError, match=words):
        lp.Table.like(tmp_path / "rows.csv")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([1, 2],), "must be a data frame, a dict of columns, or the path"),
        ((ORDERS, "zip"), "columns must be a list"),
        ((ORDERS, ["town"]), "has no 'town'"),
        (({"x": [1, "a"]},), "column 'x' must hold numbers.* got int and str"),
        (("absent.parquet",), "absent.parquet cannot be read"),
    ],
)
def test_bad_input_is_refused(arguments, words):
    with pytest.raises(lp.UsageError, match=words):
        lp.Table.like(*arguments)


def test_what_is_tried_lies_within_any_sample_and_covers_most_of_it():
    draws = np.random.default_rng(0)
    for size, spread in itertools.product((3, 25, 300), (0.01, 1, 3)):
        for sample in (skewed := draws.lognormal(8, spread, size), -skewed, skewed.astype(int)):
            low, high = infer_columns({"x": sample}, None)["x"].corners.ravel()
            assert sample.min() <= low < high <= sample.max()
            assert size < 300 or np.mean((low <= sample) & (sample <= high)) > 0.7
