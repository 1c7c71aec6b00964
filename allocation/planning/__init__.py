"""From a summary of the arms to a decision: stop or go on, for how long, and where.

A `Design` says how the samples were taken, and gives the proven verdict. The forecast and the next
batch need no proof, so they share one Gaussian approximation: each pitfall is a `Contrast` of two
arms, whose variance a `Budget` can shrink with more samples.
"""
