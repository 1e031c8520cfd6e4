ROUNDING: float
