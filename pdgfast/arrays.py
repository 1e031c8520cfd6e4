"""Names for the array types that the layers exchange."""

from typing import TypeAlias

import numpy as np

Floats: TypeAlias = "np.ndarray[tuple[int, ...], np.dtype[np.float64]]"
Ints: TypeAlias = "np.ndarray[tuple[int, ...], np.dtype[np.int32]]"


def frozen(array: Floats) -> Floats:
    """The same array, made read-only."""
    array.setflags(write=False)
    return array


def int32(values: object) -> Ints:
    """Positions or sizes as the kernels take them."""
    return np.asarray(values, dtype=np.int32)
