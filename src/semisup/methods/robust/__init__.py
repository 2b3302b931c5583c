"""Methods for data that breaks the usual assumptions: uneven classes, wrong labels, and rows of other classes."""
