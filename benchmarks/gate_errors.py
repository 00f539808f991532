"""F. The gate's own error rates: how often a check passes a model just outside its limit, and a perfect one."""

from itertools import product

import pandas as pd

from benchmarks.common import parser, show
from benchmarks.simulation import World, pass_rates

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--trials", type=int, default=2000)
    options = arguments.parse_args()
    rows = [
        {"rows": rows, "positives": rate, "rows an id": repeats}
        | pass_rates(World(rows, rate, repeats), options.trials)
        for rows, (rate, repeats) in product((200, 1_400, 10_000), [(0.25, 1), (0.03, 1), (0.25, 5)])
    ]
    show({"share of trials that pass": pd.DataFrame(rows)}, options.json)
