"""An encoder and a decoder bound the likelihood of every row, with its label or without."""
