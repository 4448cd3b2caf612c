"""What the reader finds reaches the user of every method."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leanfit as lf

HITTERS = pd.read_csv(Path(__file__).parents[1] / "examples" / "hitters.csv")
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
