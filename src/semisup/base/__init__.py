"""What every layer may use: errors, settings, the clock and safe storage."""
