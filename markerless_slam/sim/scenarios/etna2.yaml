# The short mission.
seconds: 110
speed: 1
width: 1280
height: 960
rovers:
  scout:
    route:
      - {x: 5, y: -2, wait: 3, watch: lander}
      - {x: 6, y: 5}
      - {x: 17, y: 16, wait: 5}
      - {x: 19, y: 12}
      - {x: 10, y: 3}
      - {x: 13, y: -12, wait: 5}
      - {x: 0, y: -14}
      - {x: -8, y: -7}
  porter:
    arm: true
    route:
      - {x: 2, y: 5, wait: 3, watch: lander}
      - {x: -5, y: 4}
      - {x: -11, y: -17, wait: 17}
      - {x: -18, y: -6}
      - {x: -12, y: 9, wait: 10}
      - {x: 3, y: 10}
