"""The commands and their options, built from the declared keywords. Nothing heavy is imported."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from leanfit.assess.keywords import CompareKeywords, InferKeywords, StabilityKeywords
from leanfit.core.errors import LeanfitError, unknown
from leanfit.core.keywords import About, Keywords, declared_keywords
from leanfit.design.keywords import DataKeywords
from leanfit.methods.rule_keywords import RuleKeywords
from leanfit.methods.table import METHODS
from leanfit.selection.keywords import ChoiceKeywords, ScoreKeywords
from leanfit.sources.files.keywords import FileKeywords
from leanfit.version import __version__

_EXAMPLES = """examples:
  leanfit best-subset savings.csv --target sr
  leanfit lasso hitters.csv --formula "log(Salary) ~ ." --rule 1se --save model.json
  leanfit predict model.json new.csv
  leanfit compare hitters.csv --target Salary --report comparison.html"""
_METHOD_GROUPS = tuple(dict.fromkeys(method.keywords for method in METHODS.values()))
# A comma that is not inside brackets or back quotes.
_NAME = re.compile(r"(?:`[^`]*`|\((?:[^()]|\([^()]*\))*\)|[^,])+")
# What the items of a list are, unless they are names.
_ITEMS = {
    "penalty": "VALUE",
    "penalty_factor": "TERM=VALUE",
    "signs": "TERM=SIGN",
    "requires": "TERM=TERM,TERM",
    "costs": "TERM=COST",
    "skip_rows": "ROW",
}


class Command(NamedTuple):
    purpose: str
    # Groups of keywords under their headings in the help.
    options: dict[str, tuple[type[Keywords], ...]]
    # Whether it ends with one model, which can be scored and saved.
    gives_model: bool = True


COMMANDS = {
    name.replace("_", "-"): Command(
        method.purpose, {"the method": (method.keywords,), "the choice": (ChoiceKeywords,)}
    )
    for name, method in METHODS.items()
} | {
    "compare": Command(
        "Find which method predicts best, by nested cross-validation.",
        {
            "the comparison": (CompareKeywords,),
            "the rules": (RuleKeywords,),
            "the choice": (ChoiceKeywords,),
        },
    ),
    "compare-models": Command(
        "Set models side by side. Repeat --formula, as 'y ~ a' or as 'name = y ~ a'.",
        {"the comparison": (ScoreKeywords,)},
        gives_model=False,
    ),
    "stability": Command(
        "Count how often each term is chosen over resamples.",
        {
            "the resamples": (StabilityKeywords,),
            "the choice": (ChoiceKeywords,),
            "the method's own": _METHOD_GROUPS,
        },
        gives_model=False,
    ),
    "infer": Command(
        "Give intervals and p-values that stay valid after selection.",
        {
            "the inference": (InferKeywords,),
            "the choice": (ChoiceKeywords,),
            "the method's own": _METHOD_GROUPS,
        },
        gives_model=False,
    ),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **settings)

    def error(self, message: str) -> NoReturn:
        raise LeanfitError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def parse(words: Sequence[str]) -> dict[str, Any]:
    """The command, and only the options that were given, so that defaults stay the library's."""
    parser = _Parser(
        prog="leanfit",
        description="Which predictors belong in a linear model, and how well will it predict?",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"leanfit {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        _add_analysis(commands, name, command)
    _add_predict(commands)
    purpose = "Compile all numerical code now, so that no later call waits for it."
    commands.add_parser("compile", help=purpose, description=purpose)
    if words and not words[0].startswith("-"):
        _check_spelling(words, commands.choices)
    return vars(parser.parse_args(words or ["--help"]))


def _check_spelling(words: Sequence[str], parsers: dict[str, _Parser]) -> None:
    if words[0] not in parsers:
        raise unknown("command", words[0], parsers)
    known = parsers[words[0]]._option_string_actions
    for word in words[1:]:
        if word.startswith("--") and word != "--" and (option := word.split("=")[0]) not in known:
            raise unknown(f"option of {words[0]}:", option, known)


def _add_analysis(commands: Any, name: str, command: Command) -> None:
    usage = f"leanfit {name} FILE (--target COLUMN | --formula FORMULA) [options]"
    parser = commands.add_parser(
        name, help=command.purpose, description=command.purpose, usage=usage
    )
    _add_file(parser)
    model = parser.add_mutually_exclusive_group(required=True)
    model.add_argument("--target", metavar="COLUMN", help="The response; all else is a candidate.")
    model.add_argument("--formula", action="append", help="Such as 'log(y) ~ . - id + a:b'.")
    for heading, groups in command.options.items():
        _add_keywords(parser.add_argument_group(heading), groups)
    _add_keywords(parser.add_argument_group("the data"), (DataKeywords,))
    _add_keywords(parser.add_argument_group("the file"), (FileKeywords,))
    output = parser.add_argument_group("the output")
    output.add_argument("--json", action="store_true", help="Print one JSON object.")
    output.add_argument("--report", metavar="FILE.html", help="Write a self-contained report.")
    if command.gives_model or name == "compare-models":
        output.add_argument("--test", metavar="FILE", help="Score on the rows of another file.")
    if command.gives_model:
        output.add_argument("--save", metavar="FILE.json", help="Save the model, for predict.")
        _add_flag(output, "--intervals", "With --save, let the saved model give intervals.")
        called = "For two classes, the chance above which a score calls an event."
        output.add_argument("--threshold", type=float, metavar="X", help=called)
        _add_flag(output, "--term-table", "Test each chosen term as a whole.")
        rows = "Write each row's fitted value, residual and influence."
        output.add_argument("--diagnostics", metavar="FILE.csv", help=rows)
    if name.replace("-", "_") in METHODS:
        repeated = "Repeat the whole call in outer folds, and score the rows held out."
        output.add_argument("--validate", nargs="?", const=True, metavar="FOLDS", help=repeated)
        skipped = "Leave the validation out of the report."
        output.add_argument("--no-validate", dest="validate", action="store_false", help=skipped)


def _add_flag(section: Any, option: str, purpose: str) -> None:
    section.add_argument(option, action="store_true", help=purpose)


def _add_predict(commands: Any) -> None:
    purpose = "Print a saved model's prediction for each row of a file, as CSV."
    parser = commands.add_parser("predict", help=purpose, description=purpose)
    parser.add_argument("model", metavar="MODEL.json", help="A model written by --save.")
    _add_file(parser)
    copied = "Copy these columns into the output, as text."
    parser.add_argument("--carry", action=_Listed, nargs="+", metavar="COLUMN", help=copied)
    parser.add_argument(
        "--interval",
        metavar="{prediction,confidence}",
        help="Add an interval for each row's response, or its mean. Save with --intervals first.",
    )
    parser.add_argument("--level", type=float, metavar="X", help="Its coverage. Default: 0.95.")
    parser.add_argument("--weights", metavar="COLUMN", help="In place of the fit's weights.")
    _add_flag(parser, "--original-scale", "For a response such as log(y), the expected y.")
    parser.add_argument(
        "--times", type=float, nargs="+", metavar="T", help="For cox, survival at these times."
    )
    parser.add_argument("--offset", metavar="COLUMN", help="In place of the fit's offset.")
    parser.add_argument(
        "--unseen",
        metavar="{warn,error}",
        help="Whether a level that training did not see gets the average effect, or is an error.",
    )
    _add_keywords(parser.add_argument_group("the file"), (FileKeywords,))


def _add_file(parser: argparse.ArgumentParser) -> None:
    kinds = (
        "CSV, TSV, xlsx, Parquet, Stata, SPSS or SAS, a folder of them, or - for standard input."
    )
    parser.add_argument("file", metavar="FILE", help=kinds)


def _add_keywords(section: Any, groups: Sequence[type[Keywords]]) -> None:
    declared = {name: each for group in groups for name, each in declared_keywords(group).items()}
    for name, (default, about) in declared.items():
        if name == "executor":
            section.add_argument("--scheduler", metavar="ADDRESS", help="Of a Dask cluster to use.")
            continue
        if name == "header":
            numbered = "The file has no header: name its columns x0, x1 and so on."
            section.add_argument("--no-header", dest=name, action="store_false", help=numbered)
            default, about = None, about._replace(kind=tuple)
        shown = "" if default in (None, ()) else f" Default: {default}."
        help_text = (about.help + shown).replace("%", "%%")
        section.add_argument(f"--{name.replace('_', '-')}", help=help_text, **_reading(name, about))


def _reading(name: str, about: About) -> dict[str, Any]:
    """How argparse is to read a keyword's value. The library checks it."""
    if about.kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if name == "exclusive":
        return {"action": _Lists, "nargs": "+", "metavar": "TERM,TERM"}
    if about.kind is tuple or name in _ITEMS:
        return {"action": _Listed, "nargs": "+", "metavar": _ITEMS.get(name, "NAME")}
    if about.kind in (int, float):
        return {"type": about.kind, "metavar": "N" if about.kind is int else "X"}
    if name in ("weights", "offset", "groups"):
        return {"metavar": "COLUMN"}
    return {"metavar": "{" + ",".join(about.choices) + "}"} if about.choices else {}


class _Listed(argparse.Action):
    """Items may be repeated options, separate words, or separated by commas."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        items = [item for value in values for item in _items(value)]
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest, []) or []), *items])


class _Lists(argparse.Action):
    """Each option is one list, unless each of its words is a list by itself."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        lists = list(map(_items, values))
        if min(map(len, lists)) < 2:
            lists = [[item for items in lists for item in items]]
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, []), *lists])


def _items(word: str) -> list[str]:
    items = [item.strip() for item in _NAME.findall(word)]
    return [item[1:-1] if re.fullmatch("`[^`]*`", item) else item for item in items]
