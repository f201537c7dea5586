"""Plain-language conversations: a message becomes a draft, which is read back and runs only once confirmed.

Start at `service`. The state machine never sees account data, so its output is safe to show a model. Account data is
added to a reply afterwards. Of that, only a draft's `Figures` are stored, and no model is shown them.
"""
