"""The names of the methods, apart from their code so that `--help` loads no NumPy."""

EXACT_METHODS = ("exact", "enumeration")
SAMPLERS = ("prior", "rejection", "lw", "gibbs", "guided")
METHODS = EXACT_METHODS + SAMPLERS
DEFAULT_SAMPLES = 10_000
