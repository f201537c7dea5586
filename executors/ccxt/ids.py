"""Writes an order's id as an exchange takes it, and reads it back."""

import re

from msgspec import Struct

from executors.protocol import BrokerError


class IdFormat(Struct, frozen=True):
    """How an exchange takes a client order id. It is never shortened, since it has to be read back."""

    longest: int = 36
    dash: str = "-"
    prefix: str = ""
    cancelled: str = ""
    """For an exchange that renames a cancelled order: the suffix that we ask it to add to our id."""

    def encode(self, order_id: str) -> str:
        return self.prefix + order_id.replace("-", self.dash)

    def cancel_params(self, order_id: str) -> dict[str, str]:
        return {"newClientOrderId": self.encode(order_id) + self.cancelled} if self.cancelled else {}

    def decode(self, client_id: str) -> str:
        ours = re.fullmatch(rf"{self.prefix}([0-9a-f]+){self.dash}([0-9]+)(?:{self.cancelled})?", client_id)
        return "-".join(ours.groups()) if ours else client_id


class HexIdFormat(IdFormat, frozen=True):
    """0x and 32 hex digits: the decision's 24, four zeros that tell our ids from most others, and the index."""

    def encode(self, order_id: str) -> str:
        if not (ours := re.fullmatch("([0-9a-f]{24})-(0|[1-9][0-9]{0,3})", order_id)):
            raise BrokerError(f"the order id {order_id} does not fit in 32 hex digits")
        return f"0x{ours[1]}{int(ours[2]):08d}"

    def decode(self, client_id: str) -> str:
        ours = re.fullmatch("0x([0-9a-f]{24})0000([0-9]{4})", client_id)
        return f"{ours[1]}-{int(ours[2])}" if ours else client_id
