"""Tune a program against the clock. `tuning` has the stages in their order.

`programs` builds it whole, and `variants` builds it with other code for its hot functions. `probes`
finds out where their time goes, `moves` says what to try there, and `search` times the trials.
`verdict` decides, from fresh runs of a real build, whether there is a gain.
"""
