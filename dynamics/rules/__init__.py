"""Sampling rules, and the loop that runs them.

A rule is a part with a `choose` method, which reads a *tracker*: the data so far, and what each
pitfall is worth. `rule.py` states both interfaces, and `registry.py` how a rule gets its name.
Independent arms have an exact tracker, and every other model a tangent one. From Python, each is
worked through a *driver*: `bridge.py` and `refitting.py`.
"""
