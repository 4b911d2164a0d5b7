"""The pictures of sightings that the report shows, with their captions."""

from collections import Counter

from markerless_slam.core.geometry import length
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.plotting import data_url
from markerless_slam.robot.pictures import kind_of

MOST_SHOWN = 12


def gallery(outcome: Outcome, accepted: bool, start: float) -> list[dict[str, str]]:
    """One of each source, type and band of range is chosen before a second of any. The farthest is shown first."""
    views = {}  # one of each, since a robot that stands still takes the same picture again and again
    for each, picture in outcome.pictures:
        if each.accepted == accepted:
            metres = length(each.sighting.body_T_target.pose)
            views[each.observer, each.target, each.sighting.source, round(2 * metres)] = metres, each, picture
    own = sorted(views.values(), key=lambda entry: -entry[0])
    counts, ranks = Counter[tuple[str, str, int]](), []
    for _, each, _ in own:
        ranks.append(counts[kind_of(each.sighting)])
        counts[kind_of(each.sighting)] += 1
    chosen = sorted(sorted(range(len(own)), key=ranks.__getitem__)[:MOST_SHOWN])
    return [
        {
            "source": data_url("jpeg", picture.jpeg),
            "caption": f"{each.observer} sees {each.target or 'a ' + each.sighting.type} at {metres:.1f} m",
            "detail": f"{each.sighting.source}{'' if each.sighting.oriented else ', position only'}, "
            f"{each.sighting.stamp - start:.1f} s in",
            "reason": each.reason,
        }
        for metres, each, picture in map(own.__getitem__, chosen)
    ]
