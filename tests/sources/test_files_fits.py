"""What the reader finds reaches the user of every method."""

import numpy as np
import pandas as pd
import pytest

import leanfit as lf
from support.files import EXAMPLES

HITTERS = pd.read_csv(EXAMPLES / "hitters.csv")
TABLE = HITTERS[["Player", "Hits", "Walks", "Years", "CRBI", "Division", "Salary"]]
METHODS = ["fit", "best_subset", "stepwise", "all_subsets", "ridge", "lasso", "pcr", "pls"]


@pytest.mark.parametrize("method", METHODS)
def test_an_export_gives_the_model_of_the_clean_table(tmp_path, method):
    export = TABLE.assign(Seen=pd.date_range("1986-04-01", periods=len(TABLE)).strftime("%d.%m.%Y"))
    text = "Hitters, 1986\n\n" + export.to_csv(sep=";", decimal=",", na_rep="#N/A")
    (tmp_path / "export.csv").write_text(text, encoding="utf-8-sig", newline="\r\n")
    clean, saved = (getattr(lf, method)("Salary ~ .", d) for d in (TABLE, tmp_path / "export.csv"))
    assert saved.terms == clean.terms
    np.testing.assert_allclose(saved.coef, clean.coef, rtol=1e-8)
    assert "Skipped 2 lines" in str(saved)
    assert "Seen" in str(saved)


def test_a_stray_cell_stops_only_a_fit_that_uses_its_column(tmp_path):
    table = TABLE.astype({"Years": object})
    table.loc[4, "Years"] = "12+"
    table.to_csv(path := tmp_path / "stray.csv", index=False)
    with pytest.raises(lf.LeanfitError, match=r"'Years' has '12\+' on line 6"):
        lf.fit("Salary ~ .", path)
    assert lf.fit("Salary ~ Hits", path).terms == ("Hits",)
    assert "Years" not in lf.fit("Salary ~ .", path, exclude="Years").terms
    assert "Years[T.12+]" in lf.fit("Salary ~ .", path, categorical="Years").coef


def test_predictions_from_a_file_keep_its_rows_and_match_its_codes(tmp_path):
    table = pd.DataFrame({"code": [4, 6, 10] * 4, "y": [1.0, 5.0, 9.0] * 4})
    fit = lf.fit("y ~ code", table, categorical="code")
    (tmp_path / "new.csv").write_text("code\n10\nNA\n\n4.0\n")
    np.testing.assert_allclose(fit.predict(tmp_path / "new.csv"), [9, np.nan, np.nan, 1])


def sales(rows=40):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"ads": rng.integers(10, 900, rows), "rate": rng.uniform(1, 90, rows)})
    table["sales"] = table["ads"] + table["rate"] + rng.normal(0, 300, rows) + 2000
    return table.round(2).assign(region=[f"r{k}" for k in range(rows)])


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}])
def test_a_row_of_sums_is_not_data_whatever_its_label(tmp_path, form):
    table, path = sales(), tmp_path / "sales.csv"
    totals = table.agg({"ads": "sum", "rate": "mean", "sales": "sum"}).round(2)
    row = pd.DataFrame([{**totals, "region": "United States"}])
    pd.concat([table, row]).to_csv(path, index=False, **form)
    pd.testing.assert_series_equal(lf.fit("sales ~ .", path).coef, lf.fit("sales ~ .", table).coef)
    pd.concat([row, table]).to_csv(path, index=False, **form)
    with pytest.raises(lf.LeanfitError, match=r"line 2 .* totals"):
        lf.fit("sales ~ .", path)


def test_new_rows_in_other_units_are_refused(tmp_path):
    table = sales()
    table.assign(rate=table["rate"].map("{}%".format)).to_csv(tmp_path / "a.csv", index=False)
    table.assign(rate=table["rate"] / 100).to_excel(tmp_path / "a.xlsx", index=False)
    for training, new in (("a.csv", "a.xlsx"), ("a.xlsx", "a.csv")):
        lf.fit("sales ~ rate", tmp_path / training).save(tmp_path / "model.json")
        model = lf.load(tmp_path / "model.json")
        assert len(model.predict(tmp_path / training)) == 40
        with pytest.raises(lf.LeanfitError, match="'rate' was in other units"):
            model.predict(tmp_path / new)


def test_a_function_never_writes_over_a_table(tmp_path):
    sales().to_csv(path := tmp_path / "sales.csv", index=False)
    fit = lf.fit("sales ~ ads", path)
    for write in (fit.save, fit.report):
        with pytest.raises(lf.LeanfitError, match="overwrite"):
            write(path)
    assert len(pd.read_csv(path)) == 40
    sales().to_stata(stata := tmp_path / "sales.dta")
    with pytest.raises(lf.LeanfitError, match="overwrite"):
        fit.save(stata)
