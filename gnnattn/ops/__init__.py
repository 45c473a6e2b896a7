"""Pure array functions: segment reductions, messages, attention and losses."""
