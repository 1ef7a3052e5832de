"""Calls as they are stored in recordings and scenarios, and served back."""
