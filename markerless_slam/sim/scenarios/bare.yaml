# The scout crosses 14 m of ground that has neither grain nor rocks.
seconds: 60
speed: 1
bare_ground: {x: 15, y: 4, radius: 7}
rovers:
  scout:
    route:
      - {x: 5, y: -2, wait: 3, watch: lander}
      - {x: 6, y: 5}
      - {x: 15, y: 9}
      - {x: 17, y: -1}
      - {x: 8, y: -7}
      - {x: -3, y: -6}
  porter:
    arm: true
    route:
      - {x: 2, y: 5, wait: 3, watch: lander}
      - {x: -5, y: 3}
      - {x: -13, y: -4}
      - {x: -8, y: -12, wait: 5}
      - {x: 0, y: -8}
      - {x: 8, y: -11}
