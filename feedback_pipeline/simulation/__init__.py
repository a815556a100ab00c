"""A simulated support desk with simulated users, for the demo, tests and benchmarks. Internal."""
