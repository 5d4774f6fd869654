"""The modern protocol over a Flask app's handlers. Nothing here knows of sockets or pipes."""
