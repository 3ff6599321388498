"""Pure repairs that several providers need in a request."""
