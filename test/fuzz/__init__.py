"""The libFuzzer targets, and the program that runs them."""
