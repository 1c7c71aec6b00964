"""`python -m learned` is `icpe`, in the form that `torchrun -m learned` needs."""

from learned.cli import main

main()
