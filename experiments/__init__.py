"""Claims, benchmarks and figures that one command regenerates: ``python -m experiments``.

An experiment is a module with a line in `catalogue` and up to three functions:

    measure(lab)        does the work, in `lab.step`s, and returns the data to store
    claims(data)        judges the stored data; without it, the data are the claims
    draw(data, figure)  draws them; without it, each claim is drawn against its target
"""
