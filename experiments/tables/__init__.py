"""Users' files, read into trials."""
