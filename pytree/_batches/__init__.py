"""Stacking trees into a batch, and taking rows out of one."""
