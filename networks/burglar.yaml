name: Burglar alarm
description: Two neighbours call. Was it a burglar or an earthquake? Numbers from Russell and Norvig's textbook.
variables:
  Burglary:
    states: [true, false]
    p: [0.001, 0.999]
  Earthquake:
    states: [true, false]
    p: [0.002, 0.998]
  Alarm:
    states: [true, false]
    parents: [Burglary, Earthquake]
    p:
      Burglary=true, Earthquake=true: [0.95, 0.05]
      Burglary=true, Earthquake=false: [0.94, 0.06]
      Burglary=false, Earthquake=true: [0.29, 0.71]
      Burglary=false, Earthquake=false: [0.001, 0.999]
  JohnCalls:
    states: [true, false]
    parents: [Alarm]
    p:
      Alarm=true: [0.9, 0.1]
      Alarm=false: [0.05, 0.95]
  MaryCalls:
    states: [true, false]
    parents: [Alarm]
    p:
      Alarm=true: [0.7, 0.3]
      Alarm=false: [0.01, 0.99]
