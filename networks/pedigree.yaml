name: Pedigree
description: A recessive disease in the child of two first cousins.

parameters:
  q: {value: 0.01, low: 0.005, high: 0.02, source: an assumed frequency of the allele a}
  penetrance: {value: 0.95, low: 0.8, high: 1}

templates:
  founder:
    variables:
      Gene:
        source: Hardy and Weinberg's proportions
        states: [AA, Aa, aa]
        p: [(1 - q)^2, 2 * q * (1 - q), q^2]
  child:
    inputs: [Mother, Father]
    variables:
      Gene:
        source: Mendel's law of segregation
        states: [AA, Aa, aa]
        p:
          Mother=AA, Father=AA: AA
          Mother=AA, Father=Aa: [1/2, 1/2, 0]
          Mother=AA, Father=aa: Aa
          Mother=Aa, Father=AA: [1/2, 1/2, 0]
          Mother=Aa, Father=Aa: [1/4, 1/2, 1/4]
          Mother=Aa, Father=aa: [0, 1/2, 1/2]
          Mother=aa, Father=AA: Aa
          Mother=aa, Father=Aa: [0, 1/2, 1/2]
          Mother=aa, Father=aa: aa

instances:
  Grandmother: {template: founder}
  Grandfather: {template: founder}
  Daughter: {template: child, with: {Mother: Grandmother.Gene, Father: Grandfather.Gene}}
  Son: {template: child, with: {Mother: Grandmother.Gene, Father: Grandfather.Gene}}
  SonInLaw: {template: founder}
  DaughterInLaw: {template: founder}
  Mother: {template: child, with: {Mother: Daughter.Gene, Father: SonInLaw.Gene}}
  Father: {template: child, with: {Mother: DaughterInLaw.Gene, Father: Son.Gene}}
  Child: {template: child, with: {Mother: Mother.Gene, Father: Father.Gene}}

variables:
  Affected:
    states: ["yes", "no"]
    p:
      Child.Gene=aa: [penetrance, rest]
      else: "no"

expect:
  # The child of first cousins has an inbreeding coefficient of 1/16.
  - P(Child.Gene=aa) = q^2 + q * (1 - q) / 16
  - P(Mother.Gene=AA | Affected=yes) = 0
