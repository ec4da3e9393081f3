"""The `streammetrics` command: eval, merge, show and compare."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence

from ..errors import StreamMetricsError
from .commands import COMMANDS
from .flags import create_parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # The encoding may not cover all keys.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = create_parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(
                f"streammetrics: {message}", file=sys.stderr
            )
            failures = COMMANDS[args.command](args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (StreamMetricsError, OSError) as error:
        print(f"streammetrics: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    for failure in failures:
        print(f"streammetrics: {failure}", file=sys.stderr)
    return 3 if failures else 0
