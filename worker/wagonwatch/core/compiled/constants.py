"""Integer constants for kernels. Modules that only describe a record take them here, without Numba."""

from collections.abc import Callable
from typing import cast

import numpy as np

# Numba compiles a helper again for each Python integer constant, but not for a NumPy integer.
int64 = cast(Callable[[float], int], np.int64)
