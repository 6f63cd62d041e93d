"""Two-sample problems with a known answer.

`problem.draw(rng, size)` returns X and Y. Problems with the same `twin` share X's
distribution. The "suite" and "tuning" problems guided the choice of the default
test. The "held out" ones played no part in it.
"""
