"""Commands that make or try a model."""

from pathlib import Path

from markerless_slam.cli.arguments.common import Commands, at_least, writing_command

AXES = "x", "y", "z", "minus-x", "minus-y", "minus-z"


def declare(commands: Commands) -> None:
    add = writing_command(commands, "train", "make a model folder from a CAD file")
    add("cad", metavar="CAD", help="a URDF, xacro or mesh file, or the built-in rover or lander")
    add("--minutes", type=at_least(float, 0.1), default=60.0, metavar="N", help="time to take (default: 60)")
    add("--start", metavar="MODEL", help="a model to go on from, in place of ImageNet's weights")
    add("--units", choices=("m", "cm", "mm", "in"), default="m", help="of the CAD file (default: m)")
    add("--backgrounds", type=Path, metavar="DIR", help="photos to put behind some renders")
    add("--renders", type=Path, metavar="DIR", help="more pictures to learn from, in BOP's format, as from BlenderProc")
    add("--up", choices=AXES, default="z", help="the CAD file's axis that points up (default: z)")
    add(
        "--body",
        type=at_least(float, -1e6),
        nargs=6,
        default=[0.0] * 6,
        metavar=("X", "Y", "Z", "ROLL", "PITCH", "YAW"),
        help="the body frame in the upright CAD file's, in metres and degrees (default: the same)",
    )
    add("--leave-out", nargs="+", default=[], metavar="LINK", help="URDF links that not every robot of the type has")

    add = writing_command(commands, "detect", "find a model's pose in photos")
    add("images", type=Path, metavar="IMAGES", help="a BOP scene, a folder of photos or one photo")
    add("--model", required=True, metavar="NAME_OR_DIR", help="rover, lander or a folder from train")
    add("--camera", type=Path, metavar="FILE", help="a ROS camera YAML or BOP's camera.json")
