"""Sampling rules, and the loop that runs them.

A rule is a part with a `choose` method, which reads a *tracker*: the data so far, and what each
pitfall is worth. For independent arms all of it is compiled. For other models, and for a rule in
plain Python, the same code runs in the interpreter.
"""
