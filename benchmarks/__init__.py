"""Speed and calibration beside the peers. `make bench` runs them all."""
