"""Speed, side by side with the published plugin: `make bench`."""
