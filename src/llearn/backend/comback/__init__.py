"""ComBack's data set and its three tasks: make the rows, answer them and score the answers."""
