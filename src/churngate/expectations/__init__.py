"""Great Expectations suites: draft, store, run."""
