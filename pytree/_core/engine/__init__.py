"""How a tree is walked: the two engines, and the words for their errors."""
