"""The two public estimators. Users' pickles name these modules, so they stay where they are."""
