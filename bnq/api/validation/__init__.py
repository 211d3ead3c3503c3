"""The parts of `validate`: refitting to a fold, predicting held-out cases, and measuring that."""
