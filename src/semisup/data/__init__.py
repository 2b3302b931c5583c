"""Files and arrays in, one validated dataset out."""
