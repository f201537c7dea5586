"""Notifications: reads them from the journal, and delivers them to webhooks and to people."""
