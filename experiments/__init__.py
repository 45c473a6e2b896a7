"""The binaries, and beneath them the studies, probes and benchmarks. No other package imports them."""
