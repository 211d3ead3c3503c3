name: Farm
variables:
  Soil:
    states: [clay, loam, sand]  # heaviest first
    p: [0.2, 0.5, 0.3]

  Rain:
    states: ["wet", dry]
    p: [0.35, 0.65]
  Crop:
    label: The harvest
    states: [good, poor]
    parents: [Soil, Rain]
    p:
      Soil=clay, Rain=wet: [0.3, 0.7]
      Soil=clay, Rain=dry: [0.55, 0.45]
      Soil=loam, Rain=wet: [0.9, 0.1]
      Soil=loam, Rain=dry: [0.6, 0.4]
      Soil=sand, Rain=wet: [0.7, 0.3]
      else: [0.05, 0.95]
