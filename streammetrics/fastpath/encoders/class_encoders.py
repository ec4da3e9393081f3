"""Encodes buffered rows of labels or scores as the columns of a classification state."""

from __future__ import annotations

import functools

import numpy as np

from ...inputs.domains import CallSchema
from ...inputs.encodings import ClassEncoding, ClassOutput
from ...kernels.argmax import find_argmax
from ...kernels.decorators import CFunction, Compiled, Pointer, inline, subroutine
from ...kernels.intrinsics import get_address, scratch, view_floats, view_ints
from ...kernels.structs import Floats, Ints
from ...state.containers.block_layout import MASKED_WEIGHT
from ...state.vocabulary import Vocabulary
from ..buffer.columns import (
    DICT,
    SCALAR,
    Column,
    get_buffer_column,
    get_first_buffered_row,
)
from ..kernels.block_abi import Block, get_float_column, get_int_column
from .encoder import Encoder

_POSITIVE, _IGNORED = range(2)
# Returned instead of the target's column for a dict that the validator treats as a binary score.
_BINARY_DICT = -1


class ClassEncoder(Encoder):
    special_codes: Ints
    has_ignore_index: bool
    label_codes: Ints  # The label code of each column. If empty, a column's index is its label.
    parameter: float
    score_buffer: Floats  # Scratch row for converting a dict to class scores.

    def __init__(
        self, encoding: ClassEncoding, call_schema: CallSchema, vocabulary: Vocabulary
    ) -> None:
        encode_name = vocabulary.encode_name
        self.routine, self.parameter = _select_routine(encoding).address, encoding.parameter
        self.has_ignore_index = encoding.ignore_index is not None
        self.special_codes = np.array(
            [encode_name(encoding.positive_label), encode_name(encoding.ignore_index or 0)]
        )
        self.label_codes = np.array(list(map(encode_name, encoding.column_labels)), np.int64)
        self.score_buffer = np.zeros(len(self.label_codes) or call_schema.arguments[1].width + 1)


@inline
def _prepare_targets(encoder: ClassEncoder, buffer_address: Pointer, block: Block) -> int:
    """Return the address of the block's true labels, and mask the `ignore_index` rows."""
    weights, ignored_code = (
        get_float_column(block, 0),
        encoder.special_codes[_IGNORED],
    )
    targets = get_buffer_column(buffer_address, 0).codes[get_first_buffered_row(buffer_address) :]
    for i in range(len(weights) if encoder.has_ignore_index else 0):
        weights[i] = MASKED_WEIGHT if targets[i] == ignored_code else weights[i]
    return get_address(targets)


@subroutine
def _copy_positive_scores(encoder: ClassEncoder, buffer_address: Pointer, out: Floats) -> None:
    y_pred_column, first_row = (
        get_buffer_column(buffer_address, 1),
        get_first_buffered_row(buffer_address),
    )
    scores, is_scalar = y_pred_column.numbers[first_row:], y_pred_column.layout == SCALAR
    for i in range(len(out)):
        out[i] = scores[i] if is_scalar else 0.0
    for i in range(0 if is_scalar else len(out)):
        start = (first_row + i) * y_pred_column.width
        for index in range(start, start + y_pred_column.lengths[first_row + i]):
            if y_pred_column.codes[index] == encoder.special_codes[_POSITIVE]:
                out[i] = y_pred_column.numbers[index]


@CFunction
def _encode_outcomes(encoder: ClassEncoder, buffer_address: Pointer, block: Block) -> int:
    """Encode (is positive, is predicted positive) for binary scores at a threshold."""
    targets = view_ints(_prepare_targets(encoder, buffer_address, block), block.row_count)
    scores = view_floats(get_address(scratch()), block.row_count)
    are_positive, are_predicted = (
        get_int_column(block, 1),
        get_int_column(block, 2),
    )
    positive, threshold = encoder.special_codes[_POSITIVE], encoder.parameter
    _copy_positive_scores(encoder, buffer_address, scores)
    for i in range(len(targets)):
        are_positive[i], are_predicted[i] = targets[i] == positive, scores[i] >= threshold
    return len(targets)


@CFunction
def _encode_pairs(encoder: ClassEncoder, buffer_address: Pointer, block: Block) -> int:
    targets = view_ints(_prepare_targets(encoder, buffer_address, block), block.row_count)
    y_pred_column, first_row = (
        get_buffer_column(buffer_address, 1),
        get_first_buffered_row(buffer_address),
    )
    true_codes, predicted_codes, width = (
        get_int_column(block, 1),
        get_int_column(block, 2),
        y_pred_column.width,
    )
    codes, scores, layout = (
        y_pred_column.codes[first_row * width :],
        y_pred_column.numbers[first_row * width :],
        y_pred_column.layout,
    )
    for i in range(len(targets)):
        true_codes[i] = targets[i]
    for i in range(len(targets) if layout == SCALAR else 0):
        predicted_codes[i] = codes[i]
    for i in range(0 if layout == SCALAR else len(targets)):
        length = y_pred_column.lengths[first_row + i] if layout == DICT else width
        best_column = find_argmax(scores[i * width : i * width + length])
        if layout == DICT:
            predicted_codes[i] = codes[i * width + best_column]
        else:
            predicted_codes[i] = (
                encoder.label_codes[best_column] if len(encoder.label_codes) else best_column
            )
    return len(targets)


@inline
def _find_label_column(encoder: ClassEncoder, label: int) -> int:
    for i in range(len(encoder.label_codes)):
        if encoder.label_codes[i] == label:
            return i
    return label


@subroutine
def _convert_dict_to_row(
    encoder: ClassEncoder, y_pred_column: Column, row_index: int, target: int
) -> tuple[int, int]:
    """Copy a dict's scores to `encoder.score_buffer`. Return (score count, target column)."""
    row, start, score_count = (
        encoder.score_buffer,
        row_index * y_pred_column.width,
        y_pred_column.lengths[row_index],
    )
    if len(encoder.label_codes):
        for i in range(len(row)):
            row[i] = 0.0
        for i in range(start, start + score_count):
            row[_find_label_column(encoder, y_pred_column.codes[i])] = y_pred_column.numbers[i]
        return len(row), _find_label_column(encoder, target)
    row[score_count], column, code_bits = 0.0, score_count, target
    for i in range(score_count):
        row[i], code_bits = (
            y_pred_column.numbers[start + i],
            code_bits | y_pred_column.codes[start + i],
        )
        column = i if y_pred_column.codes[start + i] == target else column
    return score_count + 1, column if code_bits >> 1 else _BINARY_DICT


@inline
def _get_class_scores(
    encoder: ClassEncoder, buffer_address: Pointer, i: int, target: int
) -> tuple[Floats, int]:
    """Return (class scores, target column) of block row `i`; placeholders if it is ignored."""
    y_pred_column, row_index = (
        get_buffer_column(buffer_address, 1),
        get_first_buffered_row(buffer_address) + i,
    )
    if encoder.has_ignore_index and target == encoder.special_codes[_IGNORED]:
        return encoder.score_buffer[:1], 0
    if y_pred_column.layout != DICT:
        return y_pred_column.numbers[row_index * y_pred_column.width :][
            : y_pred_column.width
        ], _find_label_column(encoder, target)
    score_count, column = _convert_dict_to_row(encoder, y_pred_column, row_index, target)
    return encoder.score_buffer[:score_count], column


@functools.cache
def _build_binary_value_routine(binary_term: Compiled) -> CFunction:
    def encode_binary_values(encoder: ClassEncoder, buffer_address: Pointer, block: Block) -> int:
        targets = view_ints(_prepare_targets(encoder, buffer_address, block), block.row_count)
        values = get_float_column(block, 1)
        positive, parameter = encoder.special_codes[_POSITIVE], encoder.parameter
        _copy_positive_scores(encoder, buffer_address, values)
        for i in range(len(targets)):
            values[i] = binary_term(1.0 if targets[i] == positive else 0.0, values[i], parameter)[0]
        return len(targets)

    return CFunction(encode_binary_values)


@functools.cache
def _build_multiclass_value_routine(row_function: Compiled) -> CFunction:
    def encode_multiclass_values(
        encoder: ClassEncoder, buffer_address: Pointer, block: Block
    ) -> int:
        targets = view_ints(_prepare_targets(encoder, buffer_address, block), block.row_count)
        values = get_float_column(block, 1)
        for i in range(len(targets)):
            scores, column = _get_class_scores(encoder, buffer_address, i, targets[i])
            if column == _BINARY_DICT:
                return i
            values[i] = row_function(scores, column, encoder.parameter)
        return len(targets)

    return CFunction(encode_multiclass_values)


@functools.cache
def _build_binary_bin_routine(bin_function: Compiled) -> CFunction:
    def encode_binary_bins(encoder: ClassEncoder, buffer_address: Pointer, block: Block) -> int:
        targets = view_ints(_prepare_targets(encoder, buffer_address, block), block.row_count)
        scores = get_float_column(block, 1)
        _copy_positive_scores(encoder, buffer_address, scores)
        for i in range(len(targets)):
            outcome = int(targets[i] == encoder.special_codes[_POSITIVE])
            get_float_column(block, 2)[i] = scores[i]
            get_int_column(block, 3)[i] = bin_function(scores[i], outcome, int(encoder.parameter))
        return len(targets)

    return CFunction(encode_binary_bins)


@functools.cache
def _build_multiclass_bin_routine(bin_function: Compiled) -> CFunction:
    def encode_multiclass_bins(encoder: ClassEncoder, buffer_address: Pointer, block: Block) -> int:
        targets = view_ints(_prepare_targets(encoder, buffer_address, block), block.row_count)
        for i in range(len(targets)):
            scores, column = _get_class_scores(encoder, buffer_address, i, targets[i])
            if column == _BINARY_DICT:
                return i
            best_column = find_argmax(scores)
            get_float_column(block, 1)[i] = get_float_column(block, 2)[i] = scores[best_column]
            outcome = int(best_column == column)
            get_int_column(block, 3)[i] = bin_function(
                scores[best_column], outcome, int(encoder.parameter)
            )
        return len(targets)

    return CFunction(encode_multiclass_bins)


@CFunction
def _encode_binary_points(encoder: ClassEncoder, buffer_address: Pointer, block: Block) -> int:
    targets = view_ints(_prepare_targets(encoder, buffer_address, block), block.row_count)
    are_positive = get_int_column(block, 1)
    _copy_positive_scores(encoder, buffer_address, get_float_column(block, 2))
    for i in range(len(targets)):
        are_positive[i] = targets[i] == encoder.special_codes[_POSITIVE]
    return len(targets)


@CFunction
def _encode_multiclass_points(encoder: ClassEncoder, buffer_address: Pointer, block: Block) -> int:
    targets = view_ints(_prepare_targets(encoder, buffer_address, block), block.row_count)
    for i in range(len(targets)):
        scores, column = _get_class_scores(encoder, buffer_address, i, targets[i])
        if column == _BINARY_DICT:
            return i
        get_int_column(block, 1)[i] = column
        for j in range(len(scores)):
            get_float_column(block, 2 + j)[i] = scores[j]
    return len(targets)


def _select_routine(encoding: ClassEncoding) -> CFunction:
    is_binary, function = encoding.is_binary, encoding.function
    if encoding.output is ClassOutput.LABEL_PAIR:
        return _encode_outcomes if is_binary else _encode_pairs
    if encoding.output is ClassOutput.CURVE_POINT:
        return _encode_binary_points if is_binary else _encode_multiclass_points
    assert function is not None
    if encoding.output is ClassOutput.VALUE:
        build = _build_binary_value_routine if is_binary else _build_multiclass_value_routine
    else:
        build = _build_binary_bin_routine if is_binary else _build_multiclass_bin_routine
    return build(function)
