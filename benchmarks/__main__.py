"""Benchmarks each feature against its fastest peer, and prints Markdown tables of the ratios."""

import argparse
import importlib
import re
import statistics
import warnings

from .harness import Result

SUITES = [
    "rows",
    "small_calls",
    "batches",
    "interfaces",
    "ranking",
    "wrappers",
    "results",
    "training",
    "other_metrics",
    "retrieval",
    "monitoring",
    "io_and_sync",
    "limits",
]


def compute_geometric_means(results, target_by_suffix):
    """Yield a row for each suffix, over the `results` whose name ends with it."""
    for suffix, target in target_by_suffix.items():
        if ratios := [result.ratio for result in results if result.name.endswith(suffix)]:
            mean = statistics.geometric_mean(ratios)
            yield Result(
                f"Geometric mean{suffix}", "", "", f"{mean:.2f}x", f"{target}x", mean >= target
            )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)"
    )
    parser.add_argument(
        "-k", default="", metavar="PATTERN", help="only the rows that match this regular expression"
    )
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    missed_results = []
    for name in args.suites or SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        print(f"\n### {suite.__doc__.splitlines()[0].rstrip('.')}\n")
        print("| Work | Ours | Fastest peer | Result | Target |\n|---|--:|--:|--:|--:|")
        results = []
        for case in suite.generate_cases():
            if re.search(args.k, case.name):
                results.append(case.run())
                print(results[-1], flush=True)
        means = list(compute_geometric_means(results, getattr(suite, "GEOMETRIC_MEANS", {})))
        for mean in means:
            print(mean)
        missed_results += [result for result in results + means if not result.meets_target]
    print(f"\n{len(missed_results)} rows miss their target.")


if __name__ == "__main__":
    main()
