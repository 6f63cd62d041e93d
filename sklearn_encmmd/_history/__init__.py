"""A table that arrives period by period: is one period unusual, and when did they change?"""
