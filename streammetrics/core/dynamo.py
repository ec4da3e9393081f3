"""Disables `torch.compile` tracing of this package, without importing torch."""

from __future__ import annotations

import sys
import types

_disabled_classes: set[type] = set()


def disable_dynamo(cls: type, inherited: bool = True) -> None:
    """Make each public method of `cls` a graph break, below which nothing is compiled.

    This uses private API. The public `torch.compiler.disable` does the same, but takes 1.2 s to
    import, and triples the time of a single-row update in any process that has imported torch.
    """
    if cls in _disabled_classes or "torch" not in sys.modules:
        return
    _disabled_classes.add(cls)
    eval_frame = getattr(getattr(sys.modules["torch"]._C, "_dynamo", None), "eval_frame", None)
    if eval_frame is None or not hasattr(eval_frame, "set_code_exec_strategy"):
        return
    skip_strategy = eval_frame._FrameExecStrategy(
        eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP
    )
    for base in cls.__mro__ if inherited else (cls,):
        for name, member in vars(base).items():
            method = member.fget if isinstance(member, property) else member
            if isinstance(method, types.FunctionType) and (name[0] != "_" or name == "__call__"):
                method._torchdynamo_disable = True  # type: ignore[attr-defined]
                eval_frame.set_code_exec_strategy(method.__code__, skip_strategy)
