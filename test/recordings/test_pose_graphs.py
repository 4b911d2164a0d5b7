"""g2o files as they are found: a square with a metre to each knot, driven twice."""

import gtsam
import numpy as np
import pytest

from markerless_slam.cli.main import main
from markerless_slam.core.errors import InputError
from markerless_slam.recordings.pose_graphs import read_robot_graphs

CORNERS = np.array([(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (1, 2), (0, 2), (0, 1)] * 2, float)
PAIRS = [(knot, knot + 1) for knot in range(15)] + [(knot + 8, knot) for knot in range(8)]
SURE = "100 0 0 100 0 400"


def solved(folder, pairs=PAIRS, name=lambda knot: knot, information=lambda pair: SURE):
    lines = (
        "EDGE_SE2 {} {} {} {} 0 {}".format(*map(name, pair), *CORNERS[pair[1]] - CORNERS[pair[0]], information(pair))
        for pair in pairs
    )
    (folder / "in.g2o").write_text("\n".join(["FIX 0", *lines]))
    assert main(["solve", str(folder / "in.g2o"), "--out", str(folder / "out")]) == 0
    values = gtsam.readG2o(str(folder / "out" / "graph.g2o"), True)[1]
    return np.array([values.atPose3(name(knot)).translation()[:2] for knot in range(16)])


@pytest.mark.parametrize(
    "given",
    [
        {"pairs": [pair for pair in PAIRS if pair not in [(3, 4), (7, 8)]]},
        {"pairs": [*PAIRS[::-1], (5, 5)], "name": lambda knot: 7 * knot + 100},
        {"information": lambda pair: "100 150 0 100 0 400" if pair == (2, 3) else SURE},
        {"name": lambda knot: gtsam.symbol("ab"[knot // 8], knot % 8)},
    ],
    ids=["gaps in the chain", "any order and numbers", "an indefinite matrix", "two robots' symbols"],
)
def test_a_file_without_vertices_gives_the_square(tmp_path, given):
    assert solved(tmp_path, **given) == pytest.approx(CORNERS, abs=1e-3)


def test_a_robots_graph_is_read_by_its_columns_names_and_weights(tmp_path):
    path, header = tmp_path / "measurements.csv", "Robot_src,pose_src,robot_dst,pose_dst,qx,qy,qz,qw,tx,ty,tz,kappa,tau"
    path.write_text(
        f'{header},weight,note\n0,0,0,1,0,0,0,1,"2",0,0,50,100,0.25,fine\n,,\n0,1,1,0,0,0,0,1,1,0,0,50,100,0,no'
    )
    _, step = (record.fact for record in read_robot_graphs([path]).records)
    assert step.motion.pose.x() == 2
    assert step.motion.covariance.diagonal() == pytest.approx([0.04] * 6)
    path.write_text(path.read_text().replace(",", ";"))
    with pytest.raises(InputError, match="names no column robot_src"):
        read_robot_graphs([path])
