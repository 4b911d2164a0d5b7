"""What the report's plots share."""

import base64
import html
from typing import Any

import plotly.graph_objects as go

from markerless_slam.core.sightings import MARKERLESS, TAG

ROBOT_COLOURS = ("#0072b2", "#d55e00", "#cc79a7", "#56b4e9", "#7b3294", "#8c564b", "#555555", "#b8a000")
SOURCE_STYLES = {TAG: ("#e69f00", "square"), MARKERLESS: ("#009e73", "circle")}
REFUSED_COLOUR = "#c1121f"
MOST_POINTS, MOST_LINES = 4000, 300


def new_figure(x_title: str, y_title: str, height: int) -> go.Figure:
    """Without one of Plotly's themes, which take longer to load than most reports take to write."""
    axis = {"gridcolor": "#e8ecf1", "zerolinecolor": "#d5dbe3", "automargin": True}
    layout = {
        "template": {},
        "height": height,
        "margin": {"t": 30, "b": 45, "l": 55, "r": 10},
        "font": {"family": "system-ui, sans-serif", "color": "#1c2430"},
        "legend": {"orientation": "h", "y": -45 / (height - 120), "yanchor": "top", "traceorder": "normal"},
        "showlegend": True,
        "xaxis": axis | {"title": {"text": x_title, "standoff": 4}},
        "yaxis": axis | {"title": {"text": y_title}},
    }
    return go.Figure(layout=layout)


def source_style(source: str) -> tuple[str, str]:
    return SOURCE_STYLES.get(source, ("#6b7785", "diamond"))


def plain(text: str) -> str:
    """Plotly draws links and other markup in its labels, and fills in templates."""
    return html.escape(text, quote=False).replace("%{", "%&#123;")


def thinned(items: Any, most: int = MOST_POINTS) -> Any:
    return items[:: len(items) // most + 1]


def data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
