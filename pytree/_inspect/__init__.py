"""Looking at trees: the printer, the summary, the diff and the diagram."""
