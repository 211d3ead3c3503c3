name: Asia
description: Why is the patient short of breath? Numbers from Lauritzen and Spiegelhalter's chest clinic.
variables:
  asia:
    description: A recent visit to Asia
    states: [yes, no]
    p: [0.01, 0.99]
  tub:
    description: Tuberculosis
    states: [yes, no]
    parents: [asia]
    p:
      asia=yes: [0.05, 0.95]
      asia=no: [0.01, 0.99]
  smoke:
    description: The patient smokes
    states: [yes, no]
    p: [0.5, 0.5]
  lung:
    description: Lung cancer
    states: [yes, no]
    parents: [smoke]
    p:
      smoke=yes: [0.1, 0.9]
      smoke=no: [0.01, 0.99]
  bronc:
    description: Bronchitis
    states: [yes, no]
    parents: [smoke]
    p:
      smoke=yes: [0.6, 0.4]
      smoke=no: [0.3, 0.7]
  either:
    description: Tuberculosis or lung cancer
    states: [yes, no]
    parents: [lung, tub]
    p:
      lung=no, tub=no: no
      else: yes
  xray:
    description: The chest X-ray is abnormal
    states: [yes, no]
    parents: [either]
    p:
      either=yes: [0.98, 0.02]
      either=no: [0.05, 0.95]
  dysp:
    description: Shortness of breath
    states: [yes, no]
    parents: [bronc, either]
    p:
      bronc=yes, either=yes: [0.9, 0.1]
      bronc=yes, either=no: [0.8, 0.2]
      bronc=no, either=yes: [0.7, 0.3]
      bronc=no, either=no: [0.1, 0.9]
