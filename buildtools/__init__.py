"""What setup.py and pip need to build gpukern. None of it is installed."""
