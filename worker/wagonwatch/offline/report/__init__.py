"""The report on a whole model.

Each topic is a module with two functions. `measure` gives its part of `report.json`, and `section` draws
its part of the page from that JSON alone.
"""

from wagonwatch.offline.report.build import build_report, draw_report, write_report
from wagonwatch.offline.report.study import open_study

__all__ = ["build_report", "draw_report", "open_study", "write_report"]
