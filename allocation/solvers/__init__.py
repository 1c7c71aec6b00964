"""Ways to find p* and μ*. None is trusted: `solve` checks each one's certificate."""
