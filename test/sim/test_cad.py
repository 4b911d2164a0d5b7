import numpy as np
import pytest
import trimesh

from markerless_slam.core.errors import InputError
from markerless_slam.sim.cad import MOST_FACES, Cad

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
