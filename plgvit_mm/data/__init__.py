"""Finds, reads, splits and checks a user's images and labels."""
