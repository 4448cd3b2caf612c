"""Turns parsed options into a call of the library, and its result into output."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import leanfit
from leanfit.cli.extras import Extras
from leanfit.cli.output import print_result, write_page
from leanfit.cli.predict import print_predictions
from leanfit.core.errors import LeanfitError, listing
from leanfit.core.keywords import declared_keywords
from leanfit.sources.files.keywords import FileKeywords

# Two parts about the first equals sign that is not inside brackets or back quotes.
_PAIR = re.compile(r"((?:`[^`]*`|\((?:[^()]|\([^()]*\))*\)|[^=(`])+)=(.+)")


def run(options: dict[str, Any], words: Sequence[str]) -> None:
    command = options.pop("command")
    if command == "predict":
        print_predictions(**options)
        return
    if command == "compile":
        _compile()
        return
    file, test, save, report = (options.pop(k, None) for k in ("file", "test", "save", "report"))
    as_json = options.pop("json", False)
    asked = Extras(**{name: options.pop(name) for name in Extras._fields if name in options})
    asked.check(save is not None, test is not None)
    _check_outputs([save, report, asked.diagnostics], [file, test])
    if test is not None and test == file and "sheet" in options:
        raise LeanfitError(
            "--test would read the same sheet again. Save the test rows on their own."
        )
    scores = None
    with _executor(options.pop("scheduler", None)) as spreading:
        if command == "compare-models":
            result = _compare_models(file, test, _keywords(options))
        else:
            result = _analyse(command, file, _keywords(options) | spreading)
    model = getattr(result, "best", result)
    if test is not None and command != "compare-models":
        reading = {k: v for k, v in options.items() if k in declared_keywords(FileKeywords)}
        try:
            scores = model.score(Path(test), threshold=asked.threshold, **reading)
        except LeanfitError as error:
            shared = f", which is read with the same {listing(reading)}" * bool(reading)
            raise LeanfitError(f"In the test file {test}{shared}: {error}") from None
    if save is not None:
        model.save(save, asked.intervals)
    asked.write_diagnostics(model)
    validation = asked.validation(model)
    if report is not None:
        write_page(result, scores, shlex.join(["leanfit", *words]), report, validation)
    term_table = model.term_table() if asked.term_table else None
    print_result(result, scores, as_json, validation or None, term_table)


def _compile() -> None:
    from leanfit.rehearsal import compile_everything

    count, unsaved = compile_everything()
    if unsaved:
        raise LeanfitError(
            "The compiled code could not be saved. Set NUMBA_CACHE_DIR to a writable folder."
        )
    print(f"{count} kernels are compiled.")


def _analyse(command: str, file: str, keywords: dict[str, Any]) -> Any:
    function = getattr(leanfit, command.replace("-", "_"))
    if "target" in keywords:
        return function(Path(file), keywords.pop("target"), **keywords)
    formula, *more = keywords.pop("formula")
    if more:
        raise LeanfitError(f"{command} takes one --formula. For several, use compare-models.")
    return function(formula, Path(file), **keywords)


def _compare_models(file: str, test: str | None, keywords: dict[str, Any]) -> Any:
    from leanfit.assess.models import compare_and_describe

    if "formula" not in keywords:
        raise LeanfitError("compare-models needs a --formula for each model, not --target.")
    models = {}
    for text in keywords.pop("formula"):
        named = re.fullmatch(r"\s*([^=~`(]+?)\s*=(?!=)(.*~.*)", text)
        name, formula = named.groups() if named else (text, text)
        if name in models:
            raise LeanfitError(f"Two models are named {name!r}.")
        models[name] = formula.strip()
    return compare_and_describe(models, Path(file), test and Path(test), keywords)


def _keywords(options: dict[str, Any]) -> dict[str, Any]:
    """Give values their Python form where the command line cannot show it."""
    keywords = dict(options)
    if re.fullmatch(r"-?(\d+\.?\d*|\.\d+)", cv := keywords.get("cv", "")):
        keywords["cv"] = float(cv) if "." in cv else int(cv)
    if keywords.get("penalty") == ["cv"]:
        keywords["penalty"] = "cv"
    elif "penalty" in keywords:
        keywords["penalty"] = [_number("--penalty", item) for item in keywords["penalty"]]
    if "penalty_factor" in keywords:
        pairs = [item.rpartition("=") for item in keywords["penalty_factor"]]
        names, values = [p[0] for p in pairs], [_number("--penalty-factor", p[2]) for p in pairs]
        keywords["penalty_factor"] = dict(zip(names, values, strict=True)) if any(names) else values
    if keywords.get("signs") in (["+"], ["-"]):
        keywords["signs"] = keywords["signs"][0]
    elif "signs" in keywords:
        keywords["signs"] = dict(_pairs("--signs", keywords["signs"], "age=+"))
    if "costs" in keywords:
        costs = _pairs("--costs", keywords["costs"], "assay=3")
        keywords["costs"] = {name: _number("--costs", cost) for name, cost in costs}
    if "requires" in keywords:
        keywords["requires"] = _requirements(keywords["requires"])
    if "method" in keywords:
        keywords["method"] = keywords["method"].replace("-", "_")
    if "methods" in keywords:
        keywords["methods"] = [name.replace("-", "_") for name in keywords["methods"]]
    return keywords


def _pairs(option: str, items: Sequence[str], example: str) -> list[tuple[str, str]]:
    pairs = []
    for item in items:
        if not (pair := _PAIR.fullmatch(item)):
            raise LeanfitError(f"{option} takes items such as {example}, not {item!r}.")
        pairs.append((pair[1].strip(), pair[2].strip()))
    return pairs


def _requirements(items: Sequence[str]) -> dict[str, list[str]]:
    """In a=b,c the last item carries on the one before it."""
    requires: dict[str, list[str]] = {}
    term = None
    for item in items:
        if term is None or _PAIR.fullmatch(item):
            ((term, item),) = _pairs("--requires", [item], "a=b,c")
        requires.setdefault(term, []).append(item)
    return requires


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise LeanfitError(f"{option} takes numbers, not {text!r}.") from None


def _check_outputs(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    """Refuse before any work is done, so that none is lost."""
    if list(inputs).count("-") > 1:
        raise LeanfitError("Standard input can be read only once. Give --test a file.")
    taken = [Path("/dev/stdin" if name == "-" else name).expanduser() for name in inputs if name]
    for name in outputs:
        if name is None:
            continue
        output = Path(name).expanduser()
        if output.is_dir() or not output.parent.is_dir():
            raise LeanfitError(f"Cannot write {name!r}: it must be a file in a folder that exists.")
        if any(_overwrites(output, other) for other in taken):
            raise LeanfitError(
                f"Writing {name!r} would overwrite a file in use. Choose another name."
            )
        taken.append(output)


def _overwrites(output: Path, other: Path) -> bool:
    if not (output.exists() and other.exists()):
        return output.resolve() == other.resolve()
    in_folder = other.resolve() in output.resolve().parents and output.suffix not in (
        ".json",
        ".html",
    )
    return in_folder or os.path.samefile(output, other)


@contextmanager
def _executor(address: str | None) -> Iterator[dict[str, Any]]:
    """The keyword that spreads work over the Dask cluster at this address, if any."""
    if address is None:
        yield {}
        return
    try:
        from distributed import Client

        client = Client(address, timeout=10)
    except ImportError:
        raise LeanfitError("--scheduler needs Dask. Install leanfit[dask].") from None
    except (OSError, ValueError) as error:
        raise LeanfitError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        yield {"executor": client.get_executor(pure=False)}
