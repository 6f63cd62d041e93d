"""A file format of arrays and JSON, whose loading runs no code from the file."""
