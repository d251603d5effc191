"""Complete a statement, one masked token at a time.

For each next token:

1. retrieval.py finds places in the index, the file and the function that resemble the text so far.
   The tokens that follow them become candidates, as do those that a language model predicts.
2. features.py describes the leading candidates.
3. A ranker, in model.py, gives each a probability.

search.py looks for the most probable whole statement, and literals.py fills in its masks.
"""
