"""Ways to find p* and μ*. None is trusted: `allocation.solving` checks each one's certificate."""
