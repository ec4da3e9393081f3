"""The update methods of ranking metrics, and their arguments."""

from __future__ import annotations

from functools import partial

from ..inputs.input_schema import ColumnType, InputArgument, InputSchema, UpdateMethod
from .validators.id_lists import read_id_lists

_LogArgument = partial(InputArgument, is_required=False, allows_multiple_columns=False)

_UPDATE_ROWS = UpdateMethod(
    "update_rows",
    (
        _LogArgument("user", ColumnType.ID, description="the user of a log row", is_required=True),
        _LogArgument("item", ColumnType.ID, description="the item of a log row"),
        _LogArgument(
            "score", ColumnType.SCORE, description="the score of a log row", is_sparse=True
        ),
        _LogArgument(
            "relevance",
            ColumnType.NUMBER,
            description="the relevance of a log row",
            is_sparse=True,
            allows_constant=True,
        ),
    ),
    takes_weights=False,
    prediction_argument="score",
    distinct_arguments=(("relevance", "score"), ("user", "item")),
    unit_argument="user",
)

RANKING_SCHEMA = InputSchema(
    (
        InputArgument("y_true", ColumnType.LIST, convert_column=read_id_lists),
        InputArgument(
            "y_pred", ColumnType.LIST, convert_column=partial(read_id_lists, ordered=True)
        ),
    ),
    (UpdateMethod("update_scores"), UpdateMethod("update_embeddings"), _UPDATE_ROWS),
)
