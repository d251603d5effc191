"""Predict a block's cycles: analytical bounds, and a learned correction to them."""
