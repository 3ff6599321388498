"""Weir's own stream: the chunks as they are."""
