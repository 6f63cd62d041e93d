"""The views, prepared as short NumPy functions of one row.

The views define the scores, and suit batches. On one row, nearly all their time goes on making
some hundreds of torch calls. These functions give the same numbers, up to rounding.
"""
