"""Shapes of C_x that several models share."""
