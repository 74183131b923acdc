"""The study: its loop and its storage."""
