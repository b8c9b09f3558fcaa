"""Information by npeet-plus, with its defaults. Prints the values and the seconds that they took.

Arguments: an .npz file, then formulas such as y,e,x for I(y;e|x), which name its arrays.
"""

import json
import sys
import time

import numpy as np
from npeet_plus import mi

file, *formulas = sys.argv[1:]
arrays = {name: a.reshape(len(a), -1).astype(float) for name, a in np.load(file).items()}
start = time.perf_counter()
values = [mi(*(arrays[name] for name in formula.split(","))) for formula in formulas]
print(json.dumps({"values": values, "seconds": time.perf_counter() - start}))
