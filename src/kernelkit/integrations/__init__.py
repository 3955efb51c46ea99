"""Bridges to other libraries. Import each by its own name; none imports its library."""
