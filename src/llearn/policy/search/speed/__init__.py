"""Cheaper register allocation: search for recipes, and evolve one for all code."""
