# The long mission: two rovers survey 40 x 40 m.
seconds: 250
speed: 1
width: 1280
height: 960
rovers:
  scout:
    route:
      - {x: 5, y: -2, wait: 3, watch: lander}
      - {x: 5, y: 4}
      - {x: 12, y: 12}
      - {x: 19, y: 18, wait: 7}
      - {x: 2, y: 19}
      - {x: -16, y: 17, wait: 7}
      - {x: -18, y: 2}
      - {x: -8, y: 6}
      - {x: 2, y: 7, wait: 15}
      - {x: 18, y: 3}
      - {x: 17, y: -15, wait: 7}
      - {x: 2, y: -18}
      - {x: -14, y: -12, wait: 7}
      - {x: -5, y: -6}
      - {x: 6, y: -4}
  porter:
    arm: true
    route:
      - {x: 2, y: 5, wait: 3, watch: lander}
      - {x: -4, y: 4}
      - {x: -9, y: -6}
      - {x: -18, y: -17, wait: 20}
      - {x: -3, y: -12}
      - {x: 11, y: -11, wait: 20}
      - {x: 13, y: 2}
      - {x: 4, y: 14, wait: 20}
      - {x: -12, y: 11}
      - {x: -15, y: -4, wait: 20}
      - {x: -4, y: -9}
      - {x: 9, y: -7}
      - {x: 7, y: 3}
