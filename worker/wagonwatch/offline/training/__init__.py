"""From a fleet's history to a calibrated model. `pipeline.py` has the steps."""
