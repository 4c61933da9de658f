"""Does the work of the operators' commands. Their options and output are in `cli`."""
