"""Tune a program against the clock. `tuning` has the whole in its order.

`hot` chooses the functions, `moves` says what to try there, `building` compiles that, and `racing`
times it. `verdict` then decides, from fresh runs of a real build, whether there is a gain.
"""
