"""Faster forms of an update, which compute the same as the plain code in the folder above."""
