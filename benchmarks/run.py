"""Run the benchmarks and print Markdown tables: python benchmarks/run.py [SUITE ...].

A suite is a module in suites/. Its `jobs(seed)` yields pairs of a name and a function that
measures that job and returns a Result. It may define `conclusion(results)`, a closing sentence.
One whose tables have another form defines `print_tables(seed, only)` instead.
"""

import argparse
import os
from importlib import import_module
from pathlib import Path

SUITES = sorted(path.stem for path in (Path(__file__).parent / "suites").glob("*.py"))
HEADER = ("job", "leanfit, s", "peer", "peer, s", "ratio", "goal", "answers", "remark")


def figure(value, unit=""):
    return "" if value is None else f"{float(f'{value:.3g}'):g}{unit}"


def cells(result):
    absent = result.peer and result.peer_seconds is None
    return (
        result.job,
        figure(result.seconds),
        result.peer,
        "not installed" if absent else figure(result.peer_seconds),
        figure(result.ratio, "x"),
        figure(result.goal, "x"),
        {True: "agree", False: "DIFFER", None: ""}[result.agrees],
        result.remark,
    )


def print_row(row):
    print("|", " | ".join(row), "|", flush=True)


def main():
    # Otherwise a small job would still be interpreted after its warm-up.
    os.environ.setdefault("LEANFIT_TIER", "compiled")
    parser = argparse.ArgumentParser(description="Time leanfit beside its peers.")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the jobs whose name holds this text")
    arguments = parser.parse_args()
    for name in arguments.suites or SUITES:
        suite = import_module(f"suites.{name}")
        print(f"\n### {suite.__doc__.splitlines()[0].rstrip('.')}\n")
        if hasattr(suite, "print_tables"):
            suite.print_tables(arguments.seed, arguments.only)
            continue
        print_row(HEADER)
        print_row(["---"] * len(HEADER))
        results = []
        for job, measure in suite.jobs(arguments.seed):
            if arguments.only in job:
                results.append(measure()._replace(job=job))
                print_row(cells(results[-1]))
        if hasattr(suite, "conclusion") and not arguments.only:
            print(f"\n{suite.conclusion(results)}")


if __name__ == "__main__":
    main()
