"""The plain factors by which a feed may change its unit."""

# Tenths, bar to psi, bar to kPa, a metric prefix, and bar to Pa.
UNIT_FACTORS = (10, 14.5038, 100, 1000, 100_000)
OTHER_UNITS = len(UNIT_FACTORS)
KEPT_UNIT_CHANGES = 6
