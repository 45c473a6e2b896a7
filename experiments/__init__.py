"""The binaries. Each parses flags and calls the library."""
