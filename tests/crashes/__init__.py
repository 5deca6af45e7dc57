"""Crashes, full disks and I/O errors at each step of the server's operations."""
