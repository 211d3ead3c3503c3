---
format: 1
variables:
  Soil: {states: [clay, loam, sand], p: {sand: 3/10, clay: 0.2, loam: 5e-1}}
  Rain:
    <<: {states: [wet, dry]}
    p:
      - 0.35
      - 0.65
  Crop:
    states: &crop [good, poor]
    parents: [Soil, Rain]
    p:
      Rain = wet,Soil = clay: [0.3, 0.7]
      soil=CLAY, Rain!=wet: {poor: 0.45, good: 0.55}
      Soil in {loam}, Rain=wet: [9/10, 1/10]
      "Soil='loam', Rain=dry": [0.6, 0.4]
      else: [0.7, 0.3]
      Soil=sand, Rain=dry: [0.05, 0.95]
