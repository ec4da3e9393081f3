"""Creates metrics from registered names such as "f1_macro", "quantile_loss@0.9" or "ndcg@10"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import UsageError
from .metric import Metric
from .parameters import Param, get_init_parameters
from .registry import find_name, get_families

if TYPE_CHECKING:
    from .stateful_metric import StatefulMetric


def from_name(name: str, **shared: Param) -> StatefulMetric:
    """Create the metric `name`, with the `shared` parameters that it accepts."""
    entry, suffix_params = find_name(name)
    cls, (_, separator, argument) = entry.metric_class, name.strip().partition("@")
    accepted_params = get_init_parameters(cls)
    params = {
        **entry.defaults,
        **{key: value for key, value in shared.items() if key in accepted_params},
        **suffix_params,
    }
    try:
        if separator:
            if entry.argument is None:
                raise ValueError('It takes no value after "@".')
            param_name, parse = entry.argument
            values = list(map(parse, argument.split(",")))
            params[param_name] = values if len(values) > 1 else values[0]
        return cls(**params)
    except UsageError:
        raise
    except (ValueError, TypeError) as error:
        raise UsageError(f"cannot build a {cls.__name__} from the name {name!r}. {error}") from None


def check_shared_params(named_members: Sequence[Metric], members: Sequence[Metric]) -> None:
    """Raise if the parameters that `named_members` share conflict with any of `members`."""
    for family in get_families():
        if family.check_members:
            family.check_members(named_members, members)


def as_metric(metric: object) -> Metric:
    if isinstance(metric, str):
        return from_name(metric)
    if not isinstance(metric, Metric):
        raise UsageError(f"expected a metric, such as MAE(), or its name; got {metric!r:.80}.")
    return metric
