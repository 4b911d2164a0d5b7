"""Which member a sighting of a type shows. It could also be a look-alike that is no member."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from markerless_slam.core.geometry import UP, Array
from markerless_slam.graph.links import GATE, Link, in_world
from markerless_slam.graph.solver import Solver

# Per square metre: how likely a stranger, or a member that the graph cannot place, is to stand at any one spot.
STRANGER_DENSITY = 1 / 400
LEAST_ODDS = 100.0
LEAST_TRAIL, LEAST_LEAD = 5, 3  # in sightings
TRAIL_DRIFT, TRAIL_FLOOR = 0.02, 0.05
LEAST_SWERVE = 2.0  # in tolerances, from the best steady motion


class Fit(NamedTuple):
    """`density` is that of the sighting's place on the ground, and heading, against a heading that could be any."""

    is_possible: bool
    density: float


def fit_of(link: Link, solver: Solver) -> Fit:
    error, covariance = link.innovation(solver)
    world_R_body, axes = in_world(solver, link.target).rotation().matrix(), np.zeros((3, 6))
    axes[:2, 3:], axes[2, :3] = world_R_body[:2], UP @ world_R_body
    axes = axes[: 2 + link.oriented]
    flat, spread = axes @ error, axes @ covariance @ axes.T
    density = np.exp(-flat @ np.linalg.solve(spread, flat) / 2) / np.sqrt(np.linalg.det(2 * np.pi * spread))
    return Fit(bool(error @ np.linalg.solve(covariance, error) < GATE), float(density * (2 * np.pi) ** link.oriented))


def by_place(fits: dict[str, Fit], unplaced: int) -> str | None:
    """Return the member that is far likelier to be there than all others together."""
    if not (possible := [name for name, fit in fits.items() if fit.is_possible]):
        return None
    best = max(possible, key=lambda name: fits[name].density)
    rest = sum(fit.density for name, fit in fits.items() if name != best) + STRANGER_DENSITY * (1 + unplaced)
    return best if fits[best].density > LEAST_ODDS * rest else None


def trail_of(links: Sequence[Link], solver: Solver) -> Array:
    """Return which sightings, with the first among them, follow the target's own track up to a turn and a shift."""
    seen = [in_world(solver, link.observer) * link.observer_T_target.pose for link in links]
    told = [in_world(solver, link.target) for link in links]
    here, there = (np.array([complex(pose.x(), pose.y()) for pose in poses]) for poses in (seen, told))
    here, there = here - here[0], there - there[0]
    variances = np.array([link.observer_T_target.covariance.diagonal().reshape(2, 3).max(1) for link in links])
    radians, metres = 3 * np.sqrt(variances + variances[0]).T
    metres += TRAIL_FLOOR + TRAIL_DRIFT * np.abs(there)
    turns = np.exp(1j * (np.angle(here) - np.angle(there)))[:, None]  # each sighting proposes one
    headings = np.exp(1j * np.array([a.rotation().yaw() - b.rotation().yaw() for a, b in zip(seen, told, strict=True)]))
    slack = radians + (metres / np.maximum(np.abs(there), 1e-6)).clip(max=0.3)[:, None]
    is_oriented = np.array([link.oriented for link in links])
    agree = (np.abs(here - turns * there) < metres) & ((np.abs(np.angle(headings / turns)) < slack) | ~is_oriented)
    return agree[(agree.sum(1) * agree[:, 0]).argmax()] & agree[:, 0].any()  # type: ignore[no-any-return]


def is_telling(links: Sequence[Link], solver: Solver) -> bool:
    """Tell whether a trail is too particular for chance. Any robot may stand, or drive straight at a usual speed."""
    # Positions alone match by chance far more often than poses, and so count half.
    if sum({link.stamp: 1 if link.oriented else 0.5 for link in links}.values()) < LEAST_TRAIL:
        return False
    stamps = np.array([link.stamp for link in links]) - links[0].stamp
    places = np.array([in_world(solver, link.target).translation()[:2] for link in links])
    swerves = np.linalg.norm(places - np.vander(stamps, 2) @ np.polyfit(stamps, places, 1), axis=1)
    sigma = np.sqrt(np.median([link.observer_T_target.covariance.diagonal()[3:].max() for link in links]))
    return bool(swerves.max() > LEAST_SWERVE * (3 * sigma + TRAIL_FLOOR + TRAIL_DRIFT * np.ptp(places, axis=0).max()))
