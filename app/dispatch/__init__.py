"""From a call to its answer: routing, retry, failover, holding and reasoning replay."""
