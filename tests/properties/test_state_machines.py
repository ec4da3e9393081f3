"""Random sequences of calls, against a model that keeps every row."""

import pytest
from hypothesis import settings
from state_machines import (
    DelayedStateMachine,
    MetricStateMachine,
    PerUnitStateMachine,
)

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*max_bins")]


TestMetricStateMachine = MetricStateMachine.TestCase
TestMetricStateMachine.settings = settings(max_examples=400, stateful_step_count=30)


TestPerUnitStateMachine, TestDelayedStateMachine = (
    PerUnitStateMachine.TestCase,
    DelayedStateMachine.TestCase,
)
TestPerUnitStateMachine.settings = TestDelayedStateMachine.settings = settings(
    max_examples=80, stateful_step_count=40
)
