"""Many runs of a rule on simulated outcomes."""
