"""Where a program spends its time: by function, by loop and by line."""
