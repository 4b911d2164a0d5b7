# A team file to copy and edit; `markerless-slam init` drafts one from bags.
# The same file goes on every robot; docs/team-file.md lists every key.

# Its first position and heading are the team frame.
reference: lander

types:
  lander:
    static: true    # it runs nothing, and is only seen
    model: lander   # a shipped model, or a folder from `markerless-slam train`, such as ./models/mine
    tags:           # tag36h11; size spans the black square; metres and radians, in the body's frame
      - {size: 0.24, xyz: [0.853, -0.5, 1.3], rpy: [1.5708, 0, 1.5708]}
      - {size: 0.24, xyz: [0.853, 0.5, 1.3], rpy: [1.5708, 0, 1.5708]}
  rover:
    model: rover
    tags:
      - {size: 0.09, xyz: [0.327, 0, 0.82], rpy: [1.5708, 0, 1.5708]}    # front
      - {size: 0.09, xyz: [0.26, 0.067, 0.82], rpy: [1.5708, 0, 3.1416]} # left
      - {size: 0.09, xyz: [0.193, 0, 0.82], rpy: [1.5708, 0, -1.5708]}   # back
      - {size: 0.09, xyz: [0.26, -0.067, 0.82], rpy: [1.5708, 0, 0]}     # right

members:
  lander:
    type: lander
    tag_ids: [0, 1]   # in the order of its type's tags
  scout:
    type: rover
    tag_ids: [8, 9, 10, 11]
  porter:
    type: rover
    tag_ids: [12, 13, 14, 15]
    # Only where a robot differs from the defaults:
    # body_frame: base_footprint
    # topics: {left_image: /stereo/left/image_rect, right_image: /stereo/right/image_rect, imu: /imu/data}
