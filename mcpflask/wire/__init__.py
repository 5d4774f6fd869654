"""What travels between client and server. Nothing here does network I/O or knows of Flask."""
