"""The block kernel of `PerUnitState`."""

from __future__ import annotations

from ...inputs.labels import MIN_CODE, MIN_IDENTITY_CODE
from ...kernels.decorators import (
    CFunction,
    FunctionPointer,
    inline,
)
from ...kernels.intrinsics import (
    PyUnicode_GetLength,
    PyUnicode_ReadChar,
    call,
    get_address,
    get_list_item,
    get_type_address,
)
from ...state.containers.per_unit_state import PerUnitState
from .block_abi import (
    Block,
    get_int_column,
)
from .block_updater import (
    BlockUpdater,
    UpdaterOptions,
    register_updater,
)
from .keyed_updater import KeyedUpdater, create_inner_updater, update_keyed_block

_MINUS, _NINE = ord("-"), ord("9")


class PerUnitUpdater(KeyedUpdater):
    keyed_update_fn: FunctionPointer
    string_type: type

    def __init__(self, state: PerUnitState, inner: BlockUpdater) -> None:
        super().__init__(state, inner, _update_block)
        self.keyed_update_fn, self.string_type = update_keyed_block.address, str


@register_updater(PerUnitState)
def _create_updater(state: PerUnitState, options: UpdaterOptions) -> PerUnitUpdater | None:
    inner = None if state.finalized.has_units else create_inner_updater(state, options)
    return None if inner is None else PerUnitUpdater(state, inner)


@inline
def _may_be_integer_string(updater: PerUnitUpdater, code: int) -> bool:
    if code >= MIN_IDENTITY_CODE:
        return False
    name = get_list_item(updater.state.vocabulary.names, code - MIN_CODE)
    if get_type_address(name) != get_address(updater.string_type):
        return False
    for i in range(PyUnicode_GetLength(name)):
        if not _MINUS <= PyUnicode_ReadChar(name, i) <= _NINE:
            return False
    return True


@CFunction
def _update_block(updater: PerUnitUpdater, block: Block) -> int:
    """Stop at a unit such as "7": only the batch path normalizes it to the integer 7."""
    keys = get_int_column(block, 0)
    for i in range(len(keys) if block.is_dry_run else 0):
        if _may_be_integer_string(updater, keys[i]):
            block = block._replace(row_count=i)
            break
    return block.row_count and call(updater.keyed_update_fn, updater, block)
