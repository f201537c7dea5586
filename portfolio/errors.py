"""Errors for an order that the portfolio cannot back. Admission lets no such order through."""


class ImpossibleOrder(Exception):
    """The portfolio cannot back this order."""


class InsufficientCash(ImpossibleOrder):
    pass


class InsufficientPosition(ImpossibleOrder):
    pass
