"""The vocabulary that every adapter and every consumer shares."""
