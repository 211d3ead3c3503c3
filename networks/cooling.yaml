name: Cooling
description: A fault tree for a cooling plant over one year, with a vote among three pumps.

parameters:  # Each is the chance of a failure within the year.
  motor: {value: 0.03, low: 0.01, high: 0.06, source: an assumed rate for a motor in normal use}
  flood: {value: 0.002, low: 5.0e-4, high: 0.01, source: one flood in 500 years}
  unknown: {value: 5.0e-4, low: 1.0e-4, high: 2.0e-3, source: a guess at what the tree leaves out}

templates:
  pump:
    inputs: [wear, storey]
    variables:
      Motor: {states: [fail, ok], p: [wear * motor, rest]}
      self:  # the pump as a whole, which has the name of the instance
        states: [fail, ok]
        p:
          Motor=fail or (Flood=yes and storey < 0): fail
          else: ok

instances:
  PumpA: {template: pump, with: {wear: 1, storey: -1}}
  PumpB: {template: pump, with: {wear: 1, storey: -1}}
  PumpC: {template: pump, with: {wear: 2, storey: 1}}  # the old one, upstairs

variables:
  Grid: {states: [fail, ok], p: [0.02, rest]}
  Generator: {states: [fail, ok], p: [0.05, rest]}
  Flood: {states: ["yes", "no"], p: [flood, rest]}
  Power:
    states: [fail, ok]
    p:
      Grid=fail and (Generator=fail or Flood=yes): fail
      else: ok
  Overheat:
    description: Two pumps are enough.
    states: ["yes", "no"]
    p:
      atleast(2, PumpA=fail, PumpB=fail, PumpC=fail): "yes"
      Power=fail: "yes"
      else: [unknown, rest]

expect:
  - P(Overheat=yes | Flood=yes) = 1
  - P(PumpC=fail) > P(PumpA=fail)
  - P(Overheat=yes) < 0.01
