"""The demo: `scenario` makes requests, `traffic` sends them, `display` prints, and `session` runs it all."""
