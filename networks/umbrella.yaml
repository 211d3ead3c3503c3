name: Umbrella
description: A guard underground infers each day's weather from an umbrella (Russell and Norvig).
steps: 5
variables:
  Rain:
    states: ["yes", "no"]
    start: [0.5, 0.5]
    p:
      Rain@t-1=yes: [0.7, 0.3]
      Rain@t-1=no: [0.3, 0.7]
  Umbrella:
    states: ["yes", "no"]
    p:
      Rain=yes: [0.9, 0.1]
      Rain=no: [0.2, 0.8]
