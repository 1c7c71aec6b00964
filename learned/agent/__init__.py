"""A trained explorer: its calibration, evaluation, storage and live use."""
