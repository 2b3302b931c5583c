"""The checks that every method passes, for your own methods too."""

from semisup.testing.checks import check_method

__all__ = ["check_method"]
