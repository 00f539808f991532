"""`churngate serve`: the champion over HTTP."""
