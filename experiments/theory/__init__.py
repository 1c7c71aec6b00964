"""Checks of theorems and published figures."""
