"""Validates and compares metric parameters, and builds a metric from stored ones."""

from __future__ import annotations

import functools
import inspect
import math
import numbers
from annotationlib import Format
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import StoredStateError, UsageError
from ..serialization.codec import MetricConfig

# An argument of a metric's `__init__`.
type Param = Any

_registered_classes: dict[str, type] = {}


def get_stored_class_name(cls: type) -> str:
    """Return the serialized name of `cls`. Built-in metrics omit their module path."""
    if cls.__module__.startswith("streammetrics."):
        return cls.__name__
    return f"{cls.__module__.replace('__mp_main__', '__main__')}.{cls.__qualname__}"


def register_class(cls: type) -> None:
    _registered_classes[get_stored_class_name(cls)] = cls


def get_builtin_class(name: str) -> Param:
    """Return a built-in class by its stored name. `core` cannot import the wrappers."""
    return _registered_classes[name]


def get_signature(function: Callable[..., object]) -> inspect.Signature:
    """Use forward references: annotations may name types imported only for type checking."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


@functools.cache
def get_init_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """Return the parameters of `__init__` and, through `**params`, of the base classes."""
    init_parameters: dict[str, inspect.Parameter] = {}
    is_outermost = True
    for base in cls.__mro__[:-1]:
        if "__init__" in vars(base):
            parameters = list(get_signature(vars(base)["__init__"]).parameters.values())[1:]
            for parameter in parameters:
                if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                    init_parameters.setdefault(
                        parameter.name,
                        parameter
                        if is_outermost
                        else parameter.replace(kind=parameter.KEYWORD_ONLY),
                    )
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
                break
            is_outermost = False
    return init_parameters


def raise_unknown_param(cls: type, params: Mapping[str, Param]) -> None:
    valid_names = get_init_parameters(cls)
    unknown_name = next(name for name in params if name not in valid_names)
    raise UsageError(
        f"{cls.__name__} has no parameter {unknown_name!r}. "
        f"Valid parameters: {', '.join(valid_names) or 'none'}."
    )


def get_params(metric: Param) -> dict[str, Param]:
    cls: Param = type(metric)
    attribute_names = dict(getattr(metric, "_setting_attributes", ()))
    try:
        return {
            name: getattr(metric, attribute_names.get(name, name))
            for name in get_init_parameters(cls)
        }
    except AttributeError as error:
        raise UsageError(
            f"{cls.__name__} must store each argument of __init__ in an attribute of the "
            f"same name: {error}"
        ) from None


def _is_metric(value: Param) -> bool:
    return hasattr(type(value), "_dump_fields")


def get_config(value: Param) -> Param:
    """Return `value` with each metric in it replaced by its `MetricConfig`."""
    if _is_metric(value):
        return MetricConfig(get_stored_class_name(type(value)), get_config(get_params(value)))
    return {key: get_config(item) for key, item in value.items()} if type(value) is dict else value


def collect_classes(value: Param) -> dict[str, type]:
    if _is_metric(value):
        return {
            get_stored_class_name(type(value)): type(value),
            **collect_classes(get_params(value)),
        }
    children = value.values() if type(value) is dict else ()
    return {name: cls for child in children for name, cls in collect_classes(child).items()}


def collect_custom_classes(value: Param) -> dict[str, type]:
    return {name: cls for name, cls in collect_classes(value).items() if "." in name}


def build_from_config(config: Param, classes: Mapping[str, type]) -> Param:
    """Invert `get_config`. Looks up `classes`, then registered classes, and imports nothing."""
    if type(config) is not MetricConfig:
        return (
            {key: build_from_config(item, classes) for key, item in config.items()}
            if type(config) is dict
            else config
        )
    cls = classes.get(config.name) or _registered_classes.get(config.name)
    if cls is None:
        raise StoredStateError(
            f"the stored metric is a {config.name!r:.200}, which is not defined here. Import its "
            "module first, or upgrade streammetrics."
        )
    return cls(**build_from_config(config.params, classes))


def describe_difference(left: Param, right: Param, path: str = "") -> str | None:
    """Describe the first difference between two configs, or return None."""
    if type(left) is MetricConfig and type(right) is MetricConfig:
        if left.name != right.name:
            return f"{path or 'the class'} differs: {left.name} and {right.name}"
        left, right = left.params, right.params
    if type(left) is dict and type(right) is dict and left.keys() == right.keys():
        differences = (
            describe_difference(left[key], right[key], f"{path}.{key}" if path else key)
            for key in left
        )
        return next(filter(None, differences), None)
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        is_equal = np.array_equal(left, right)
    else:
        is_equal = type(left) is not dict and (left == right or (left != left and right != right))
    if is_equal:
        return None
    left, right = (list(operand) if type(operand) is dict else operand for operand in (left, right))
    return f"{path} differs: {left!r:.200} and {right!r:.200}"


def validate_choice(name: str, value: Param, *options: Param) -> Param:
    if not isinstance(value, (str, type(None))) or value not in options:
        raise UsageError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return options[options.index(value)]


def validate_nan_policy(value: Param) -> str:
    return validate_choice("nan_policy", value, "raise", "omit")


def validate_bool(name: str, value: Param) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise UsageError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def validate_integer(name: str, value: Param, low: int = 1, high: int = 2**31 - 1) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not low <= int(value) <= high
    ):
        raise UsageError(f"{name} must be an integer from {low:,} to {high:,}, got {value!r}.")
    return int(value)


def validate_float(
    name: str, value: Param, low: float = -math.inf, high: float = math.inf
) -> float:
    if not isinstance(value, numbers.Real) or not (
        low <= float(value) <= high and math.isfinite(value)
    ):
        raise UsageError(f"{name} must be a finite number from {low:g} to {high:g}, got {value!r}.")
    return float(value) + 0.0
