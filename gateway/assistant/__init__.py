"""Conversations in plain language: a pure state machine, and what its turns read and cause.

`machine` is never given the books, so what it says is safe to show a model. What comes from the books is added to a
reply afterwards. Of that, only a draft's figures are stored, and no model is shown them.
"""
