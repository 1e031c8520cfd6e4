"""Arrays over variables as labelled pandas objects."""

from __future__ import annotations

from typing import Any

from pdgfast.errors import InputError, require
from pdgfast.model import Names, Variables
from pdgfast.model.edge import float_copy
from pdgfast.model.names import chosen


def to_pandas(
    table: object, variables: Variables, target: Names, given: Names | None = None
) -> Any:
    """Label an array with axes `(*given, *target)`, in a form that `add_edge` reads back.

    Without `given` it is a Series. Otherwise it is a DataFrame with a row for each source value.
    """
    pandas = require("pandas", "tables")
    rows, columns = chosen(given, variables), chosen(target, variables)
    values = float_copy(table, "the table")
    shape = tuple(len(variables[name]) for name in rows + columns)
    if not columns:
        raise InputError("a labelled table needs at least one target variable")
    if values.shape != shape:
        raise InputError(f"expected a table of shape {shape}, not {values.shape}")

    def index(names: tuple[str, ...]) -> Any:
        if len(names) == 1:
            return pandas.Index(variables[names[0]], name=names[0])
        return pandas.MultiIndex.from_product([variables[name] for name in names], names=names)

    labels = index(columns)
    if not rows:
        return pandas.Series(values.ravel(), labels, name="probability")
    return pandas.DataFrame(values.reshape(-1, len(labels)), index(rows), labels)
