"""Finish a statement, token by token.

Like places in the index, the file and the function each vote for the next token (votes.py), and a
small language model has its say (network.py). A ranker weighs them, and search.py looks for the
likeliest whole statement.
"""
