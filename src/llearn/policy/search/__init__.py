"""Search for better decisions than LLVM's for one project.

Three things are kept apart. A knob is something that a plan can vary, such as inlining. An
objective says what a build costs. A search algorithm, `batches` or `hill_climbing`, chooses what to
try next. `size` and `speed` put them together for each goal.
"""
