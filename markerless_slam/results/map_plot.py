"""The report's map: tracks, sightings and loops over the ground."""

from itertools import pairwise
from typing import Any

import cv2
import numpy as np
import plotly.graph_objects as go

from markerless_slam.core.geometry import Array, transform
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.outcome import JudgedSighting, Outcome
from markerless_slam.results.plotting import (
    MOST_LINES,
    REFUSED_COLOUR,
    data_url,
    new_figure,
    plain,
    source_style,
    thinned,
)
from markerless_slam.results.scoring import score
from markerless_slam.results.top_view import TopView

MAP_PIXELS, MOST_LOOPS, MOST_RINGS = 1200, 1000, 100


def map_plot(outcome: Outcome, truth: Truth, colours: dict[str, str], start: float) -> go.Figure:
    figure = new_figure("x [m]", "y [m]", 720)
    figure.update_layout(yaxis_scaleanchor="x", dragmode="pan")
    if outcome.clouds:
        _add_ground(figure, TopView.of(outcome.clouds, MAP_PIXELS))
    _add_sightings(figure, outcome, start)
    _add_loops(figure, outcome)
    _add_tracks(figure, outcome, colours, start)
    _add_truth(figure, outcome, truth)
    if fixed := outcome.graph.fixed:
        x, y, _ = np.array([outcome.graph.team_T_node(node).translation() for node in fixed.values()]).T
        symbols = ["diamond" if name in outcome.graph.team.members else "square-open" for name in fixed]
        labels = {"text": list(map(plain, fixed)), "textposition": "top center", "showlegend": False, "name": ""}
        marker = {"color": "black", "size": 11, "symbol": symbols}
        figure.add_scatter(x=x, y=y, mode="markers+text", marker=marker, **labels)
    return figure


def _add_ground(figure: go.Figure, view: TopView) -> None:
    image = np.dstack([view.colours, np.isfinite(view.heights).astype(np.uint8) * 170])
    (x, y), (width, height) = view.corner, view.size
    place = {"x": x, "y": y, "sizex": width, "sizey": height, "xref": "x", "yref": "y", "yanchor": "bottom"}
    figure.add_layout_image(source=data_url("png", cv2.imencode(".png", image)[1].tobytes()), layer="below", **place)
    figure.update_layout({f"{axis}axis": {"showgrid": False, "zeroline": False, "ticks": "outside"} for axis in "xy"})


def _add_sightings(figure: go.Figure, outcome: Outcome, start: float) -> None:
    def ends(each: JudgedSighting) -> tuple[Array, Array]:
        pose = outcome.tracks[each.observer]["final"].at(each.sighting.stamp)
        return pose.translation(), (pose * each.sighting.body_T_target.pose).translation()

    placed = [each for each in outcome.sightings if len(outcome.tracks.get(each.observer, {}).get("final", ()))]
    for source in sorted({each.sighting.source for each in placed}):
        seen = thinned([each for each in placed if each.accepted and each.sighting.source == source], MOST_LINES)
        line = {"color": source_style(source)[0], "width": 1}
        _add_segments(figure, list(map(ends, seen)), f"{plain(source)} sightings", line, opacity=0.45)
    if refused := thinned([each for each in placed if not each.accepted], MOST_LINES):
        x, y, _ = np.array([ends(each)[1] for each in refused]).T
        text = [plain(f"{each.observer}, {each.sighting.stamp - start:.1f} s: {each.reason}") for each in refused]
        marker = {"color": REFUSED_COLOUR, "symbol": "x", "size": 7}
        figure.add_scatter(x=x, y=y, text=text, hoverinfo="text", name="not accepted", mode="markers", marker=marker)


def _add_loops(figure: go.Figure, outcome: Outcome) -> None:
    """A loop's ends often lie too close for a line, so they get rings."""
    graph, loops = outcome.graph, outcome.loops()
    for is_accepted, name, colour in (True, "loops", "#7b3294"), (False, "refused loops", REFUSED_COLOUR):
        keys = thinned([key for key, _, accepted in loops if accepted == is_accepted], MOST_LOOPS)
        links = filter(None, (graph.link(key, None) for key in keys))
        ends = [tuple(graph.team_T_body(end).translation() for end in (each.observer, each.target)) for each in links]
        line = {"color": colour, "width": 1.5, "dash": "solid" if is_accepted else "dash"}
        rings = {"mode": "lines+markers", "marker": {"symbol": "circle-open", "size": 9}}
        _add_segments(figure, ends, name, line, opacity=0.8, **(rings if len(ends) < MOST_RINGS else {}))


def _add_tracks(figure: go.Figure, outcome: Outcome, colours: dict[str, str], start: float) -> None:
    graph = outcome.graph
    for mission in graph.missions.numbers[:-1]:
        tracks_then = (graph.trajectory(name, mission) for name in graph.missions.team(mission).robots)
        ends = [pair for track in tracks_then for pair in pairwise(thinned(track.positions, MOST_LINES))]
        _add_segments(figure, ends, f"saved mission {mission + 1}", {"color": "#444444", "width": 1.5}, opacity=0.7)
    for name, tracks in outcome.tracks.items():
        stamps, x, y = thinned(tracks["final"].rows)[:, :3].T
        style = {"name": plain(name), "legendgroup": name, "marker": {"color": colours[name], "size": 10}}
        hover = {"customdata": stamps - start, "hovertemplate": "%{customdata:.1f} s: %{x:.2f}, %{y:.2f}"}
        figure.add_scatter(x=x, y=y, mode="lines", line={"color": colours[name], "width": 3}, **hover, **style)
        figure.add_scatter(x=x[:1], y=y[:1], mode="markers", text="start", showlegend=False, **style)


def _add_truth(figure: go.Figure, outcome: Outcome, truth: Truth) -> None:
    """Only the part that was scored, which keeps a day's GNSS log from shrinking the map."""
    scored = {name: errors for name, errors in score(outcome, truth, "final").items() if len(errors.stamps)}
    for index, (name, errors) in enumerate(scored.items()):
        x, y, _ = transform(errors.truth_T_team.inverse(), truth.tracks[name].positions_at(thinned(errors.stamps))).T
        line = {"color": "black", "width": 1.2, "dash": "dot"}
        figure.add_scatter(x=x, y=y, name="truth", legendgroup="-", showlegend=index == 0, mode="lines", line=line)


def _add_segments(figure: go.Figure, ends: list[Any], name: str, line: dict[str, Any], **style: Any) -> None:
    if ends:
        x, y, _ = np.array([[*pair, np.full(3, np.nan)] for pair in ends]).reshape(-1, 3).T
        figure.add_scatter(x=x, y=y, name=name, line=line, hoverinfo="skip", **({"mode": "lines"} | style))
