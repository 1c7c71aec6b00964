"""Independent arms: their models, pitfalls, observations and evidence."""
