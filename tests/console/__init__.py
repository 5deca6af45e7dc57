"""The web console, in Chromium, against real servers and sandboxes."""
