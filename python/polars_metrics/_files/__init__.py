"""Reads the files that the command line is given, as people save them."""
