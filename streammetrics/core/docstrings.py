"""Builds a metric's docstring. Each parameter is documented once, in the class that adds it."""

from __future__ import annotations

import inspect
import re
import textwrap
from typing import NamedTuple

from .parameters import get_init_parameters

_LINE_WIDTH = 96
_ARGS_SECTION = re.compile(r"^Args:\n((?:    .*\n?)+)", re.MULTILINE)


class Docstring(NamedTuple):
    text: str
    arguments: dict[str, str]
    example: str

    @staticmethod
    def from_text(raw_docstring: str | None) -> Docstring:
        text, prompt, example = inspect.cleandoc(raw_docstring or "").partition(">>>")
        args_section = _ARGS_SECTION.search(text)
        entries = re.findall(
            r"^    (\w+).*?: ((?:.|\n        )*)",
            args_section[1] if args_section else "",
            re.MULTILINE,
        )
        arguments = {name: " ".join(description.split()) for name, description in entries}
        return Docstring(_ARGS_SECTION.sub("", text).strip(), arguments, prompt + example)


def build_class_docstring(cls: type) -> str | None:
    """Return the docstring of `cls` with inherited parameters, or None if it defines none."""
    if (raw_docstring := vars(cls).get("__doc__")) is None:
        return None
    class_docstring, descriptions = Docstring.from_text(raw_docstring), {}
    for base in reversed(cls.__mro__):
        descriptions.update(Docstring.from_text(vars(base).get("__doc__")).arguments)
    params = get_init_parameters(cls)
    entries = [
        _format_args_entry(name, descriptions[name], params.get(name))
        for name in {**params, **class_docstring.arguments}
        if name in descriptions
    ]
    args_section = "\n".join(["Args:", *entries]) if entries else ""
    return "\n\n".join(filter(None, [class_docstring.text, args_section, class_docstring.example]))


def _format_args_entry(name: str, description: str, parameter: inspect.Parameter | None) -> str:
    if parameter is not None and parameter.default is not parameter.empty:
        name += f" (default {parameter.default!r})"
    return textwrap.fill(
        f"{name}: {description}", _LINE_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8,
        break_on_hyphens=False,
    )  # fmt: skip
