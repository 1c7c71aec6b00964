"""The parts of an `Experiment`. Each that has a state to save offers `state` and `restore`."""
