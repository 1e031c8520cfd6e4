"""Pictures of models and solutions, and the HTML report.

`graph` and the charts need the "plot" extra. The report and the notebook views need only
Graphviz's `dot` program, and leave the graph out without it.
"""

from pdgfast.plot.charts import blame, bounds, tables
from pdgfast.plot.dot import graph
from pdgfast.plot.pages import model_html, report, report_html, solution_html

__all__ = [
    "blame",
    "bounds",
    "graph",
    "model_html",
    "report",
    "report_html",
    "solution_html",
    "tables",
]
