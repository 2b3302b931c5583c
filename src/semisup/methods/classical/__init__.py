"""Methods from before deep learning, around any classifier."""
