"""LightGBM, an EBM and the simple rule, across training sizes."""

from wagonwatch.offline.compare.contest import compare
from wagonwatch.offline.compare.render import as_page, as_text

__all__ = ["as_page", "as_text", "compare"]
