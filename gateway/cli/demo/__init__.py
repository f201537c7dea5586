"""The demo: `material` and `scenario` make requests, `traffic` sends them, `display` prints, `session` runs it all."""
