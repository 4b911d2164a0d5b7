import shutil

import numpy as np
import pytest
import trimesh

from markerless_slam.core.errors import InputError
from markerless_slam.sim.cad import MOST_FACES, Cad
from markerless_slam.training.clutter import attachment

XACRO = """<?xml version="1.0"?>
<robot name="cart" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:include filename="$(find cart_description)/urdf/parts.xacro"/>
  <link name="base">
    <visual><geometry><mesh filename="package://cart_description/meshes/hull.stl"/></geometry></visual>
  </link>
  <xacro:part name="mast" type="fixed" xyz="0 0 ${2 * 0.4}"><box size="0.1 0.1 0.4"/></xacro:part>
  <xacro:part name="wheel" type="continuous" xyz="0 0 -0.5"><cylinder radius="0.2" length="0.2"/></xacro:part>
  <xacro:part name="boom" type="continuous" xyz="0 0 2"><box size="3 0.1 0.1"/></xacro:part>
</robot>"""
PARTS = """<robot xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:macro name="part" params="name type xyz *shape">
    <link name="${name}"><visual><geometry><xacro:insert_block name="shape"/></geometry></visual></link>
    <joint name="${name}" type="${type}">
      <parent link="base"/><child link="${name}"/><origin xyz="${xyz}"/><axis xyz="0 0 1"/>
    </joint>
  </xacro:macro>
</robot>"""


@pytest.fixture(scope="module")
def cart(tmp_path_factory):
    package = tmp_path_factory.mktemp("src") / "cart_description"
    for folder in "urdf", "meshes":
        (package / folder).mkdir(parents=True)
    (package / "package.xml").write_text('<package format="3"><name>cart_description</name></package>')
    trimesh.creation.box((1.0, 0.6, 0.4)).export(package / "meshes" / "hull.stl")
    (package / "urdf" / "parts.xacro").write_text(PARTS)
    (path := package / "urdf" / "cart.urdf.xacro").write_text(XACRO)
    return path


def test_a_xacro_keeps_fixed_links_and_wheels_rigid_and_lets_the_others_turn(cart):
    cad = Cad(cart)
    assert np.allclose(cad.rigid.bounds, [(-0.5, -0.3, -0.6), (0.5, 0.3, 1.0)])
    (boom,) = cad.attachments({"boom": np.pi / 2})
    assert np.allclose(boom.size, (0.1, 3, 0.1), atol=1e-5)


def test_a_link_that_is_left_out_takes_no_part_in_the_pose(cart):
    assert Cad(cart, left_out=["mast"]).rigid.bounds[1, 2] == pytest.approx(0.2)
    with pytest.raises(InputError, match=r"cart\.urdf\.xacro: masd is none of its links"):
        Cad(cart, left_out=["masd"])


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply", "dae", "glb"])
def test_each_mesh_format_gives_the_same_shape(tmp_path, suffix):
    trimesh.creation.box((60, 40, 30)).export(tmp_path / f"crate.{suffix}")
    assert np.allclose(Cad(tmp_path / f"crate.{suffix}", "cm").rigid.size, (0.6, 0.4, 0.3))


def test_a_fine_mesh_is_thinned_and_keeps_its_shape(tmp_path):
    trimesh.creation.icosphere(6, 0.5).export(tmp_path / "ball.ply")
    triangles = Cad(tmp_path / "ball.ply").rigid.triangles
    assert len(triangles) <= MOST_FACES
    assert np.allclose(np.linalg.norm(triangles, axis=-1), 0.5, atol=0.002)


def test_a_package_goes_by_the_name_in_its_manifest(cart, tmp_path):
    checkout = shutil.copytree(cart.parents[1], tmp_path / "cart-main")
    assert Cad(checkout / "urdf" / cart.name).rigid.size[0] == pytest.approx(1.0)
    hull = '<mesh filename="package://cart_description/meshes/hull.stl"/>'
    (beside := tmp_path / "bringup").mkdir()
    assert Cad(urdf(beside, link("base", hull))).rigid.size[0] == pytest.approx(1.0)
    (checkout / "package.xml").write_text("<package><name>barrow</name></package>")
    with pytest.raises(InputError, match=r"hull\.stl is neither"):
        Cad(beside / "robot.urdf")


def link(name, geometry='<box size="1 0.6 0.4"/>'):
    return f'<link name="{name}"><visual><geometry>{geometry}</geometry></visual></link>'


def joint(kind, parent, child, more=""):
    ends = f'<parent link="{parent}"/><child link="{child}"/><origin xyz="0 0 1"/><axis xyz="0 0 1"/>'
    return f'<joint name="to_{child}" type="{kind}">{ends}{more}</joint>'


def urdf(folder, *parts):
    (path := folder / "robot.urdf").write_text(f'<robot name="robot">{"".join(parts)}</robot>')
    return path


def with_arm(folder, kind, bounds):
    limit = "" if bounds is None else f'<limit {bounds} effort="1" velocity="1"/>'
    return urdf(folder, link("base"), link("arm"), joint(kind, "base", "arm", limit))


@pytest.mark.parametrize(
    ("kind", "bounds", "limits"),
    [
        ("revolute", 'lower="-inf" upper="inf"', [(-np.pi, np.pi)]),
        ("revolute", 'lower="-1e308" upper="1e308"', [(-np.pi, np.pi)]),
        ("revolute", None, [(-np.pi, np.pi)]),
        ("revolute", 'upper="1"', [(0, 1)]),
        ("prismatic", "", [(0, 0)]),
        ("planar", 'lower="-1" upper="1"', []),
    ],
)
def test_odd_joint_limits_still_give_a_pose(tmp_path, kind, bounds, limits):
    cad = Cad(with_arm(tmp_path, kind, bounds))
    assert list(cad.joint_limits.values()) == limits
    assert np.isfinite(attachment(cad, np.random.default_rng(2)).triangles).all()


@pytest.mark.parametrize(
    ("kind", "bounds", "cause"),
    [
        ("revolute", 'lower="1" upper="-1"', "has a lower limit of 1"),
        ("revolute", 'lower="nan" upper="1"', "has a lower limit of nan"),
        ("prismatic", 'upper="-0.2"', "has a lower limit of 0"),
        ("prismatic", 'lower="0" upper="inf"', "slides"),
        ("prismatic", None, "slides"),
    ],
)
def test_impossible_joint_limits_are_refused(tmp_path, kind, bounds, cause):
    with pytest.raises(InputError, match=rf"robot\.urdf: joint to_arm {cause}"):
        Cad(with_arm(tmp_path, kind, bounds))


@pytest.mark.parametrize(("kind", "height"), [("floating", 1), ("planar", 1), ("fixed", 2)])
def test_the_body_is_the_link_that_floats_in_the_world(tmp_path, kind, height):
    frames = '<link name="world"/><link name="footprint"/>'
    joints = joint(kind, "world", "footprint"), joint("fixed", "footprint", "base"), joint("revolute", "base", "arm")
    cad = Cad(urdf(tmp_path, frames, link("base"), link("arm"), *joints))
    assert cad.rigid.centre == pytest.approx([0, 0, height])
    assert cad.attachments({"to_arm": 1.0})[0].centre == pytest.approx([0, 0, height + 1], abs=1e-6)


@pytest.mark.parametrize("corners", [np.zeros((3, 3)), np.outer([0, 0.3, 0.7], [0.1, 0.7, 0.3])])
def test_a_mesh_without_area_is_refused_unless_it_is_a_spare_link(tmp_path, corners):
    trimesh.Trimesh(corners, [[0, 1, 2]], process=False).export(tmp_path / "line.stl")
    with pytest.raises(InputError, match=r"line\.stl: no visual geometry with any area"):
        Cad(tmp_path / "line.stl")
    parts = link("base"), link("mark", '<mesh filename="line.stl"/>'), joint("fixed", "base", "mark")
    assert Cad(urdf(tmp_path, *parts)).rigid.size == pytest.approx([1, 0.6, 0.4])
