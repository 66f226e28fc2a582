"""The reference model of the algorithms, and the tests that hold each store to it."""
