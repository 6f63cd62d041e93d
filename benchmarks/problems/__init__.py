"""Two-sample problems with a known answer.

`problem.draw(rng, size)` returns X and Y. The "suite" and "tuning" problems guided the
choice of the default test. The "held out" ones played no part in it.
"""
