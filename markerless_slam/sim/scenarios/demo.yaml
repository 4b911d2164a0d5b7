# Two rovers glance at the lander, pass each other, and work their way round it at a distance.
seconds: 90
rovers:
  scout:
    route:
      - {x: 5.0, y: -2.0, wait: 2, watch: lander}
      - {x: 5.0, y: 3.0}
      - {x: 10.0, y: 8.0}
      - {x: 16.0, y: 5.0}
      - {x: 17.0, y: -3.0}
      - {x: 12.0, y: -8.0}
      - {x: 6.0, y: -9.0}
      - {x: 2.0, y: -12.0}
  porter:
    arm: true
    route:
      - {x: 2.9, y: 4.4, wait: 2, watch: lander}
      - {x: 3.6, y: -2.0, watch: scout}
      - {x: 8.0, y: -8.5}
      - {x: 14.0, y: -13.0, wait: 10}
      - {x: 18.0, y: -9.0}
      - {x: 13.0, y: -6.5}
      - {x: 7.0, y: -8.5}
      - {x: 2.0, y: -8.0}
