"""A stdio server of both eras with all that the conformance suite's server scenarios call by name."""
