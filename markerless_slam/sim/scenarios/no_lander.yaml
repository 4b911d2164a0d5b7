# With no lander, the scout's start is the frame, and the rovers begin with a glance at each other.
seconds: 60
speed: 1
lander: false
rovers:
  scout:
    route:
      - {x: 4, y: 1, wait: 3, watch: porter}
      - {x: 6, y: 5}
      - {x: 15, y: 9}
      - {x: 17, y: -1}
      - {x: 8, y: -7}
      - {x: -3, y: -6}
  porter:
    arm: true
    route:
      - {x: 2.4, y: 2.6, wait: 3, watch: scout}
      - {x: 1, y: 0.5}
      - {x: -5, y: 3}
      - {x: -13, y: -4}
      - {x: -8, y: -12, wait: 5}
      - {x: 0, y: -8}
      - {x: 8, y: -11}
