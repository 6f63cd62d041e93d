"""Print the share of columns that Evidently's drift preset flags, on a stream's days.

The reference is the week before. It is spared the dates and ids, which always differ. As it is
slow, it gets the faults of the first three days only.
"""

import json
import sys
import warnings
from itertools import islice

import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset

from .problems.streams import STREAMS, days, judged, planted

CLOCKS = ["rownames", "id", "idNum", "year", "month", "day"]


def drifting(name, place, new):
    clocks = [*CLOCKS, STREAMS[name][1]]
    week = pd.concat(list(days(name).values())[place - 7 : place], ignore_index=True)
    old, new = (table.drop(columns=clocks, errors="ignore") for table in (week, new))
    try:
        result = Report([DataDriftPreset()]).run(new.reset_index(drop=True), old)
    except (ValueError, KeyError):  # It refuses some faults, which stops a job too.
        return 1.0
    return float(result.dict()["metrics"][0]["value"]["share"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name = sys.argv[1]
    tables = list(days(name).values())
    ordinary = [drifting(name, place, tables[place]) for place in judged(name)]
    faults = [
        drifting(name, place, day) for place, _, day, _ in islice(planted(name), 42)
    ]
    print(json.dumps({"days": ordinary, "faults": faults}))
