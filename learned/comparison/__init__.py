"""Hold a trained agent against the solved optimum, and against rules that were designed."""
