"""Baselines, exact optima and instances that the experiments share."""
