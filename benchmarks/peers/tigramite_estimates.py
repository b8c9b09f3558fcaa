"""Information by tigramite's CMIknnMixed. Prints the values in bits and the seconds that they took.

Arguments: an .npz file, then formulas such as y,e,x for I(y;e|x), which name its arrays. An array
of integers is discrete. It gets 5 neighbours and every core: its default, a fifth of the rows, is
meant for tests, and is far slower.
"""

import json
import math
import sys
import time

import numpy as np
from tigramite.independence_tests.cmiknn_mixed import CMIknnMixed

file, *formulas = sys.argv[1:]
arrays = {name: array.reshape(len(array), -1).T for name, array in np.load(file).items()}


def information(formula):
    parts = [arrays[name] for name in formula.split(",")]
    role = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    discrete = np.vstack([np.full(part.shape, int(part.dtype.kind == "i")) for part in parts])
    test = CMIknnMixed(knn=5, workers=-1, seed=0)
    return test.get_dependence_measure(np.vstack(parts), role, discrete) / math.log(2)


start = time.perf_counter()
values = [information(formula) for formula in formulas]
print(json.dumps({"values": values, "seconds": time.perf_counter() - start}))
