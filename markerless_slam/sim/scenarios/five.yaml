# Five rovers that look alike start round the lander, and their routes cross.
seconds: 40
speed: 1
rovers:
  alpha:
    route:
      - {x: 5, y: 0, wait: 3, watch: lander}
      - {x: 5, y: 6}
      - {x: 13, y: 7}
      - {x: 12, y: -3}
      - {x: 4, y: -8}
  bravo:
    route:
      - {x: 1.5, y: 4.8, wait: 3, watch: lander}
      - {x: -4, y: 5}
      - {x: -6, y: 12}
      - {x: 4, y: 12}
      - {x: 11, y: 4}
  charlie:
    route:
      - {x: -4, y: 3, wait: 3, watch: lander}
      - {x: -6, y: -3}
      - {x: -13, y: -2}
      - {x: -10, y: 8}
      - {x: -2, y: 9}
  delta:
    route:
      - {x: -4, y: -3, wait: 3, watch: lander}
      - {x: 0, y: -6}
      - {x: -3, y: -13}
      - {x: -11, y: -8}
      - {x: -9, y: 1}
  echo:
    route:
      - {x: 1.5, y: -4.8, wait: 3, watch: lander}
      - {x: 7, y: -3}
      - {x: 13, y: -8}
      - {x: 5, y: -13}
      - {x: -4, y: -10}
