"""The laws of an arm's outcomes, and their divergences."""
