# A low sun stands behind the lander as the rovers glance at it, and its glare can drown the tags.
seconds: 60
speed: 1
sun_elevation: 8
sun_bearing: 180
glare: 1
rovers:
  scout:
    route:
      - {x: 5.8, y: -1.55, wait: 3, watch: lander}
      - {x: 3, y: -4.5}
      - {x: 10, y: -3}
      - {x: 15, y: 9}
      - {x: 17, y: -1}
      - {x: 8, y: -7}
      - {x: -3, y: -6}
  porter:
    arm: true
    route:
      - {x: 8.7, y: 2.3, wait: 3, watch: lander}
      - {x: 1, y: 5}
      - {x: -5, y: 3}
      - {x: -13, y: -4}
      - {x: -8, y: -12, wait: 5}
      - {x: 0, y: -8}
      - {x: 8, y: -11}
