"""The web console: a page without a build step, and the one route that only it needs."""
