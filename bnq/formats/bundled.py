"""The networks that come with bnq, each with a question to ask of it."""

from typing import NamedTuple


class Example(NamedTuple):
    """A bundled network, as `bnq examples` lists it."""

    name: str
    description: str
    query: str


QUERIES = {
    "food_web": "P(A | H=h)",
    "sprinkler": "P(Rain | WetGrass=true)",
    "dentist": "P(Cavity | Toothache=true)",
    "student": "P(Intelligence | Letter=strong)",
    "burglar": "P(Burglary | JohnCalls=true, MaryCalls=true)",
    "asia": "MPE(dysp=yes, xray=yes)",
    "fever": "P(Flu | Fever=high)",
    "cooling": "P(PumpA | Overheat=yes)",
    "pedigree": "P(Grandmother.Gene | Affected=yes)",
    "repair": "P(Total>5000 | Temp=95)",
    "risk": "E(Loss | Control)",
    "umbrella": "P(Rain@0 | Umbrella@0=yes, Umbrella@1=yes)",
    "wear": "P(Wear@20 | Vibration@9=4.5)",
    "tank": "E(Leak@2 | Pump@0=off, Pump@1=off, Pump@2=off, Gauge@0=80, Gauge@2=77)",
    "airport": "P(OnTime | Leave=90)",
    "wildcatter": "P(Oil | Test=yes, Result=closed)",
}
