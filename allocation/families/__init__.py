"""What a family must offer: a divergence and a law. `allocation.arms.families` has each one."""
