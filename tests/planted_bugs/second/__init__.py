"""Twenty-one planted bugs, chosen without sight of the checker: seven in each language."""
