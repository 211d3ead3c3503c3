name: Wear
description: A bearing wears out day by day, faster if it is a poor one, and shakes as it does.
steps: 30
variables:
  Quality: {states: [good, poor], static: true, p: [0.8, 0.2]}
  Load: {states: [light, heavy], p: [0.7, 0.3]}
  Wear:
    states: [fine, worn, failed]
    start: fine
    p:
      Wear@t-1=fine, Quality=good, Load=light: [rest, 0.005, 0]
      Wear@t-1=fine, Quality=good, Load=heavy: [rest, 0.03, 0]
      Wear@t-1=fine, Quality=poor: [rest, 0.06, 0]
      Wear@t-1=worn, Load=light: [0, rest, 0.02]
      Wear@t-1=worn, Load=heavy: [0, rest, 0.1]
      Wear@t-1=failed: failed
  Vibration:
    ranges: [0, 2, 3, 4, 6, inf]
    unit: mm/s
    formula: lognormal(if(Wear=fine, 0.6, if(Wear=worn, 1.2, 1.9)), 0.3)
