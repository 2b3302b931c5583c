"""Methods side by side, with the same labels, network and budget (Oliver et al., 2018)."""
