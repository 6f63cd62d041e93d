"""From the events that differ between two tables to a few causes, each with a name.

The rows are laid out on a `Sheet`. `singles`, `rules` and `whole_rows` list *events* of them,
such as "price is missing", without looking at the labels. `signals` tests all the events in one
permutation scan, and those that differ are the *signals*. `search` then takes the clearest
signal, has `numbers`, `levels` or `links` name its `Cause`, and repeats on the `Remainder`.
"""
