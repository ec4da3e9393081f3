"""Times random cases against their fastest peer, and prints a summary and the 20 worst."""

import argparse
import gc
import logging
import random
import re
import statistics
import sys
import warnings

import streammetrics as sm

from ..harness import format_duration
from .cases import generate_case
from .runner import run_case

HEADER = "| Case | Ours, a call | Fastest peer | Ratio |\n|---|--:|---|--:|"


def generate_seeded_case(seed, case_index):
    return generate_case(random.Random(f"{seed}/{case_index}"))


def _format_row(outcome):
    ratio = f"{outcome.ratio:.2f}x" + " (excluded)" * outcome.is_excluded
    return f"| {outcome.name} | {format_duration(outcome.seconds)} | {outcome.peer} | {ratio} |"


def _format_peer_row(peer, ratios):
    mean, faster_count = statistics.geometric_mean(ratios), sum(ratio >= 1 for ratio in ratios)
    return f"| {peer} | {len(ratios)} | {mean:.1f}x | {faster_count} | {min(ratios):.2f}x |"


def _format_summary(outcomes):
    ratios = [outcome.ratio for outcome in outcomes]
    included = [outcome.ratio for outcome in outcomes if not outcome.is_excluded]
    return [
        f"Geometric mean of {len(ratios)} cases: {statistics.geometric_mean(ratios):.2f}x "
        f"(target 3x). Median: {statistics.median(ratios):.2f}x.",
        f"Of the {len(included)} that are not excluded, "
        f"{sum(ratio >= 1 for ratio in included) / len(included):.1%} are at 1x or more "
        f"(target 90%), and {sum(ratio < 0.5 for ratio in included)} are under 0.5x (target 0)."
        if included
        else "Every case is excluded from the other targets.",
        "",
        "| The fastest peer | Cases | Geometric mean | At 1x or more | Lowest |",
        "|---|--:|--:|--:|--:|",
        *(
            _format_peer_row(peer, [outcome.ratio for outcome in outcomes if outcome.peer == peer])
            for peer in sorted({outcome.peer for outcome in outcomes}, key=str.lower)
        ),
    ]


def _warm_up():
    """The fast path for small calls is compiled only after many calls in a tight loop."""
    metric = sm.MAE()
    for _ in range(200):
        metric.update([1.0, 2.0], [2.0, 2.0])
        metric.get()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.randomized", description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("--cases", type=int, default=200, help="the number of cases (default: 200)")
    parser.add_argument("-k", default="", metavar="PATTERN", help="only the cases that match")
    args = parser.parse_args()
    cases = {
        case_index: case
        for case_index in range(args.cases)
        if re.search(args.k, (case := generate_seeded_case(args.seed, case_index)).name)
    }
    if not cases:
        parser.error(f"-k {args.k!r} matches none of the {args.cases} cases of seed {args.seed}")
    warnings.simplefilter("ignore")
    logging.disable()  # torcheval reports each class that a batch lacks.
    gc.freeze()
    _warm_up()
    outcomes = []
    for case_index, case in cases.items():
        outcomes.append(run_case(case, case_index))
        print(case_index, _format_row(outcomes[-1]), outcomes[-1].failures or "", file=sys.stderr)
    print(*_format_summary(outcomes), "", HEADER, sep="\n")
    print(*map(_format_row, sorted(outcomes, key=lambda outcome: outcome.ratio)[:20]), sep="\n")


if __name__ == "__main__":
    main()
