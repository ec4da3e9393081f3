"""An atomic transaction over several metrics."""

from __future__ import annotations

import operator
import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack

from ..state.transaction import Transaction
from .buffered_state import is_superseded

# Acquire this lock before the locks of several metrics, to prevent deadlocks.
JOINT_LOCK = threading.RLock()


class JointTransaction:
    def __init__(self, cleanups: ExitStack) -> None:
        self.cleanups, self.locks = cleanups, list[threading.RLock]()
        # Every guard must pass before the first of the `operations` runs.
        self.guards, self.operations = Transaction(), Transaction()

    def acquire_lock(self, lock: threading.RLock) -> None:
        """Hold `lock` until the transaction ends. One C call, so that no signal can leak it."""
        self.locks.extend(filter(operator.methodcaller("acquire"), [lock]))


def commit_jointly(stage: Callable[[JointTransaction], None]) -> None:
    """Run `stage` and commit. Retry if a signal handler modifies a metric concurrently."""
    with JOINT_LOCK:
        while True:
            transaction = JointTransaction(ExitStack())
            releases = map(operator.methodcaller("release"), transaction.locks)
            try:
                with transaction.cleanups:
                    stage(transaction)
                    transaction.guards.extend(transaction.operations)
                    transaction.guards.commit()
                return
            except KeyError as error:
                if not is_superseded(error):
                    raise
            finally:
                deque(releases, maxlen=0)
