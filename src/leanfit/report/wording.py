"""A report's plain words, for a reader who did not run the analysis."""

from collections.abc import Sequence
from math import sqrt

from leanfit.core.criteria import CRITERIA
from leanfit.core.errors import counted
from leanfit.core.task import CROSS_VALIDATED
from leanfit.report.accuracy import rounded
from leanfit.report.record import Record

_MOST_NAMES = 25
# A longer list of terms is left to the table.
_HEADLINE = 160

# By the kind of plot.
CAPTIONS = {
    "criteria": "The criterion weighs each model's fit against its complexity. Where the curve is "
    "flat, the data cannot tell the models apart.",
    "cv": "Each model's error on rows that were held out while it was fitted. Simpler models lie "
    "to the left, and lower is better.",
    "terms": "Each column is one model, and a filled cell is a term in it.",
    "coefficients": "How the coefficients change as the model grows more flexible. They are scaled "
    "by each column's standard deviation, so that their sizes can be compared.",
    "variance": "How much of the predictors and of the response the first components capture.",
    "residuals": "How far each row lies above or below the model's value for it. A trend in the "
    "mean suggests that the model misses something.",
    "qq": "Normal residuals would follow the line. Points that leave it at the ends are larger "
    "errors than the usual tests expect.",
    "calibration": "Held-out rows are grouped by their predictions. If the groups' outcomes lie on "
    "the dashed line, predictions can be taken at face value. Bars are two standard errors.",
    "roc": "Each point is a threshold for calling an event. A lower threshold finds more events, "
    "and raises more false alarms. The nearer the top left corner, the better.",
    "spectrum": "The chosen model's coefficient for each column, in the columns' order.",
    "vip": "How much each column adds to the components. Above 1 is more than the average.",
}

# By the name of a table's column.
GLOSSARY = {
    "estimate": "The change in the response for one unit of that column, the others held fixed. "
    "Beside a ratio, it is that ratio's logarithm. A name such "
    "as f[T.b] compares level b with the factor's reference level.",
    "std_error": "The estimate's standard error: how much it would vary from sample to sample.",
    "statistic": "The estimate over its standard error.",
    "p_value": "The chance of an estimate this far from zero if the column had no effect.",
    "odds_ratio": "What one unit of the column multiplies the odds by.",
    "rate_ratio": "What one unit of the column multiplies the rate by.",
    "hazard_ratio": "What one unit of the column multiplies the hazard by.",
    "concordance": "Of two rows, the chance that the earlier event has the higher hazard.",
    "mean_ratio": "What one unit of the column multiplies the mean by.",
    "lower": "The lower end of the confidence interval: of the ratio if there is one, else of the "
    "estimate. It is a 95% interval unless the table says otherwise.",
    "upper": "The upper end of that interval.",
    "columns": "How many coefficients the term has. They are tested together.",
    "vif": "How much the other terms inflate this one's variance. 1 is not at all.",
    "apparent": "On the rows that the model was fitted to, which flatter it.",
    "validated": "On rows that took no part in choosing or fitting the model.",
    "se": "The standard error of the validated value.",
    "brier": "The mean squared error of the predicted chances. Lower is better.",
    "calibration_slope": "1 is ideal. Below 1, the predictions are too extreme.",
    "sensitivity": "The share of the events that are called events.",
    "specificity": "The share of the other rows that are not.",
    "precision": "The share of the rows called events that are events.",
    "size": "The number of coefficients, the intercept aside. For PCR and PLS, of components.",
    "penalty": "How strongly the coefficients are pulled towards zero.",
    "blend": "The share of the unpenalised refit in the coefficients.",
    "df": "The effective number of coefficients under the penalty.",
    "x_variance": "The share of the predictors' variance that the components capture.",
    "rss": "The sum of squared residuals. It falls whenever terms are added.",
    "deviance": "The lack of fit. Lower is better.",
    "r2": "The share of the response's variation that the model explains.",
    "adj_r2": "R² with a charge for each coefficient. Higher is better.",
    "mallows_cp": "An estimate of the prediction error. Lower is better.",
    "aic": "Lack of fit plus a light charge for each coefficient. Lower is better.",
    "bic": "Lack of fit plus a charge for each coefficient that grows with the number of rows. "
    "Lower is better.",
    "ebic": "BIC with a further charge for having many candidates. Lower is better.",
    "qaic": "AIC that allows for the dispersion. Lower is better.",
    "qbic": "BIC that allows for the dispersion. Lower is better.",
    "qebic": "EBIC that allows for the dispersion. Lower is better.",
    "press": "The sum of squared errors when each row is predicted from the others.",
    "cv_error": "The mean squared error or deviance on held-out rows. Lower is better.",
    "cv_se": "The standard error of cv_error.",
    "test_error": "The mean squared error or deviance on rows that took no part in choosing or "
    "tuning the model. Lower is better.",
    "test_se": "The standard error of test_error.",
    "difference": "The test error less the best method's, on the same rows.",
    "difference_se": "The standard error of that difference.",
    "mse": "The mean squared error of the predictions.",
    "rmse": "The typical error of a prediction (root mean square), in the response's units.",
    "bias": "The mean of predicted less actual.",
    "error_rate": "The share of rows put in the wrong class.",
    "auc": "The chance that a row with the event is ranked above a row without it.",
    "frequency": "The share of resamples that chose it.",
}


def answer(record: Record) -> list[str]:
    """What the model is, why it was chosen, and how well it does."""
    return [*the_model(record), _the_quality(record)]


def the_model(record: Record) -> list[str]:
    return [_the_terms(record), *_the_reason(record)]


def on_effects(record: Record, shown: str) -> str:
    text = (
        f"Each plot varies one input, and holds the others at typical values. The strongest come "
        f"first{shown}. They show association, and need not show cause."
    )
    if record.family.joint or "p_value" not in record.coefficients():
        return text
    ignoring = ", which ignore that the data chose the terms" * record.searched
    return f"{text} Bands and bars are 95% confidence intervals{ignoring}."


def terms_left_out(record: Record) -> list[str]:
    unused = record.candidates.named(~record.members)
    return [f"Considered, but not in the model: {_in_prose(unused)}."] if unused else []


def _in_prose(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES:
        return f"{', '.join(names[:_MOST_NAMES])} and {len(names) - _MOST_NAMES:,} more"
    return f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]


def _the_terms(record: Record) -> str:
    subject, terms, candidates = record.subject, record.terms, len(record.candidates)
    if not terms:
        return f"The model uses none of the terms to predict {subject}."
    source = counted(len(terms), "term")
    if len(terms) < candidates:
        source = f"{len(terms):,} of the {candidates:,} terms"
    if record.wording.components:
        source = f"{counted(int(record.path.size[record.chosen]), 'weighted sum')} of {source}"
    listed = _in_prose(terms)
    return (
        f"The model predicts {subject} from {source}{f': {listed}' * (len(listed) <= _HEADLINE)}."
    )


def _the_reason(record: Record) -> list[str]:
    if not record.wording.chooser:
        return []
    if record.named_row:
        return [f"It was picked by name, as row {record.chosen} of the path."]
    if record.wording.chooser.startswith("size="):
        return [f"Its size was set in advance ({record.wording.chooser})."]
    why = "judges models on rows that they were not fitted to"
    if record.by in CRITERIA:
        why = "admits more complexity only if the fit improves enough to pay for it"
    elif record.rule == "1se":
        why = "takes the simplest model that predicts held-out rows about as well as the best"
    elif record.by == "pvalue":
        why = "test each term as it enters or leaves"
    reason = f"It was chosen by {record.wording.chooser}, which {why}."
    at = _at_chosen(record)
    if record.terms and at.get("penalty", 0) > 0 and at.get("blend", 0) < 1:
        reason += " A penalty pulls its coefficients towards zero, to steady the predictions."
    return [reason]


def _the_quality(record: Record) -> str:
    least_squares, explained = record.family.quadratic, record.criterion("r2")[record.chosen]
    text = (
        f"On the {counted(record.n_rows, 'row')} that it was fitted to, it explains "
        f"{explained:z.0%} of the {'variation' if least_squares else 'deviance'}."
    )
    if not record.folds:
        return f"{text} Expect it to do less well on new rows." if record.terms else text
    columns = _at_chosen(record)
    if least_squares:
        text += (
            f" On held-out rows the typical error (RMSE) is {rounded(sqrt(columns['cv_error']))}."
        )
    elif "cv_error_rate" in columns:
        text += f" Of held-out rows, {columns['cv_error_rate']:.1%} are put in the wrong class."
    else:
        text += f" On held-out rows the mean deviance is {rounded(columns['cv_error'])}."
    if record.by in CROSS_VALIDATED and len(record.path) > 1:
        text += " That is somewhat hopeful, as the same rows chose the model."
    return text


def _at_chosen(record: Record) -> dict[str, float]:
    return {name: values[record.chosen] for name, values in record.details.items()}
