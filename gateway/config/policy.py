"""The policy: all the settings that a verdict depends on, such as instruments, accounts and limits."""

from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Struct
from msgspec.structs import replace

from contracts.action_table import ALL_KINDS, NO_KINDS, Kind
from contracts.actions import ContractRules
from contracts.amounts import ONE, ZERO
from contracts.currencies import from_subunits, to_subunits
from contracts.dialects import SHIPPED, Dialect
from contracts.market import Costs, Quote
from contracts.problems import Problem
from contracts.views import AccountKindName
from gateway.config.brokers import AlpacaSettings, CcxtSettings
from gateway.config.limits import AccountLimits, Limits, merged
from gateway.config.values import (
    BasisPoints,
    Currency,
    Duration,
    FieldName,
    Label,
    Leverage,
    MarginPercent,
    Name,
    NonNegative,
    NonZero,
    Percent,
    Positive,
    Rate,
    Ticker,
    Zone,
    text,
)
from gateway.parsing.dialects import UnknownDialect, in_dialect

if TYPE_CHECKING:
    from portfolio.kinds import AccountKind

_Prose = Annotated[str, text(8000)]
_Title = Annotated[str, text(80, one_line=True)]
_BROKER_QUOTE_AGE = timedelta(seconds=60)


class Instrument(Struct, frozen=True, omit_defaults=True):
    step: Positive
    price: Positive | None = None
    """A fixed quote, for paper accounts only, until a real one arrives."""
    aliases: tuple[Ticker, ...] = ()
    currency: Currency | None = None
    calendar: Label | None = None
    min_quantity: NonNegative = ZERO
    min_notional: NonNegative = ZERO
    maintenance_margin_pct: MarginPercent | None = None
    """Of a position's value. Without it, the broker's applies, or else the usual one for the account's kind."""
    shortable: bool = True
    funding_rate_pct: Rate = ZERO
    """On paper: what a perpetual's longs pay its shorts at each interval, until a quote gives a rate."""
    borrow_rate_pct: NonNegative = ZERO
    """On paper: what a margin account pays in a year for a short."""
    max_spread_pct: Positive | None = None
    """In place of the policy's."""
    tick: Positive | None = None
    """The step of a limit price."""
    quoted_in: Currency | None = None
    """The hundredth of `currency`, such as GBX, that its quotes, `price`, `tick` and opening prices are in."""
    name: _Title | None = None
    """What people call it. Plain language offers the ticker for those words, and nothing ever trades by them."""

    def in_books(self, price: Decimal) -> Decimal:
        """A price as it is quoted, in `currency`."""
        return from_subunits(price) if self.quoted_in else price

    def as_quoted(self, price: Decimal) -> Decimal:
        return to_subunits(price) if self.quoted_in else price


class OpeningPosition(Struct, frozen=True, omit_defaults=True):
    quantity: NonZero
    avg_price: NonNegative
    leverage: Leverage | None = None
    """Of a perpetual. Its margin is held beside the account's `cash`."""


class AccountSettings(Struct, frozen=True, omit_defaults=True, dict=True):
    executor: Name = "paper"
    currency: Currency = "USD"
    timezone: Zone = "UTC"
    cash: NonNegative = ZERO
    positions: dict[Ticker, OpeningPosition] = {}
    fee_bps: BasisPoints = ZERO
    fee_per_order: NonNegative = ZERO
    slippage_bps: BasisPoints = ZERO
    ignore_fields: tuple[FieldName, ...] = ()
    order_tools: tuple[Label, ...] = ()
    limits: Limits = Limits()
    mandate: _Prose | None = None
    """What the account is for, in words. The judge holds proposals to it."""
    cash_basis: Literal["arrival", "running"] = "arrival"
    alpaca: AlpacaSettings | None = None
    """On a paper account, it only feeds quotes."""
    ccxt: CcxtSettings | None = None
    options: dict[Name, Label] = {}
    """For a third party's executor."""
    intent_ttl: Duration = timedelta(seconds=30)
    broker_timeout: Duration = timedelta(seconds=10)
    unknown_timeout: Duration = timedelta(seconds=60)
    reconcile_every: Duration = timedelta(seconds=30)
    quotes_every: Duration = timedelta(seconds=2)
    cash_tolerance: NonNegative = ONE
    position_tolerance_pct: Percent = ZERO
    dialect: Name | None = None
    prose: Literal["read", "refuse"] = "read"
    """Whether a decision that is embedded in prose is read or refused."""
    market_buy_margin_pct: Percent = Decimal(2)
    """The most that a market buy at a broker may cost over the amount that was admitted."""
    kind: AccountKindName = "cash"
    funding_interval: Duration = timedelta(hours=8)
    """For a paper account's perpetuals, counted from midnight UTC."""
    exits_at: Literal["gateway", "broker"] = "gateway"
    """With "broker", stops rest there as orders, where it can hold them."""
    stop_limit_margin_pct: Percent = Decimal(5)
    """How far past its stop the limit lies, at a broker that holds only stop-limit orders."""

    @cached_property
    def accounting(self) -> "AccountKind":
        # `ordergate.check` loads this module, in bots that have a portfolio.py of their own.
        from portfolio.kinds import KINDS

        return KINDS[self.kind]

    @property
    def connection(self) -> tuple[object, ...] | None:
        """The settings that decide where orders and keys are sent. None for an account with no broker."""
        if self.is_paper and self.alpaca is None and self.ccxt is None:
            return None
        return self.executor, self.currency, self.alpaca, self.ccxt, self.options

    @cached_property
    def is_paper(self) -> bool:
        return self.executor == "paper"

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.fee_bps, self.fee_per_order, self.slippage_bps)


class Policy(Struct, frozen=True, omit_defaults=True, dict=True):
    instruments: dict[Ticker, Instrument] = {}
    accounts: dict[Name, AccountSettings] = {}
    groups: dict[Name, frozenset[Ticker]] = {}
    limits: Limits = Limits()
    """Shared by every account."""
    unlisted_step: Positive | None = None
    """When set, any ticker with a quote trades, in this step."""
    question_ttl: Duration = timedelta(minutes=15)
    ignore_fields: tuple[FieldName, ...] = ()
    order_tools: tuple[Label, ...] = ()
    dialects: dict[Name, Dialect] = {}
    max_quote_jump_pct: Positive = Decimal(50)
    approval_tolerance_pct: Percent = Decimal("0.5")
    """The amount that a person is asked to approve allows for this rise in the price."""
    max_spread_pct: Positive = Decimal(5)
    """Of the mid. A quote with a wider spread fires no stop and moves no mark by itself."""
    wide_quote_wait: Duration = timedelta(seconds=60)
    """How long the mid of wide quotes must last to be believed."""

    def instrument(self, ticker: str) -> Instrument | None:
        return self.instruments.get(ticker) or self._unlisted

    def contract_rules(
        self, account: str | None = None, dialect: str | None = None, supports: frozenset[Kind] = NO_KINDS
    ) -> ContractRules:
        """`dialect` overrides the account's own. `supports` is what the executor can carry out."""
        return self._rules(account, dialect, supports, None)

    def trading_rules(
        self, account: str, dialect: str | None = None, supports: frozenset[Kind] = ALL_KINDS
    ) -> ContractRules:
        """For a response that meets the account's books: no caller or dialect adds what they cannot carry."""
        return self._rules(account, dialect, supports, self.accounts[account].accounting.carries)

    @cached_property
    def account_limits(self) -> dict[str, AccountLimits]:
        return {name: merged(self._shared_limits(it), it.limits) for name, it in self.accounts.items()}

    def limit_tables(self) -> dict[str, Limits]:
        """The shared limits and each account's own, by their place in the configuration file."""
        return {"limits": self.limits} | {f"accounts.{name}.limits": it.limits for name, it in self.accounts.items()}

    @cached_property
    def aliases(self) -> dict[str, str]:
        return {alias: ticker for ticker, instrument in self.instruments.items() for alias in instrument.aliases}

    @cached_property
    def names(self) -> dict[str, str]:
        return {ticker: it.name for ticker, it in self.instruments.items() if it.name}

    @cached_property
    def listings(self) -> dict[str, list[str]]:
        """For an unlisted symbol such as SAN, the tickers that add a suffix to it."""
        listings: dict[str, list[str]] = {}
        for ticker in sorted(self.instruments):
            symbol = ticker.rpartition(".")[0]
            if symbol and symbol not in self.instruments:
                listings.setdefault(symbol, []).append(ticker)
        return listings

    @cached_property
    def fixed_quotes(self) -> dict[str, Quote]:
        priced = ((ticker, it.in_books(it.price)) for ticker, it in self.instruments.items() if it.price)
        return {ticker: Quote(price, price) for ticker, price in priced}

    @cached_property
    def in_subunits(self) -> dict[str, Instrument]:
        return {ticker: it for ticker, it in self.instruments.items() if it.quoted_in}

    @cached_property
    def _unlisted(self) -> Instrument | None:
        return Instrument(self.unlisted_step) if self.unlisted_step else None

    @cached_property
    def _contract_rules(self) -> dict[tuple[object, ...], ContractRules]:
        """Filled on demand, with at most one entry for each account, known dialect and set of kinds."""
        return {}

    def _shared_limits(self, account: AccountSettings) -> Limits:
        """With those that are on unless set otherwise."""
        shared = self.limits
        if not account.is_paper:
            shared = replace(shared, max_quote_age=shared.max_quote_age or _BROKER_QUOTE_AGE)
        return replace(shared, max_leverage=shared.max_leverage or ONE) if account.accounting.carries_shorts else shared

    def _rules(
        self, account: str | None, dialect: str | None, supports: frozenset[Kind], most: frozenset[Kind] | None
    ) -> ContractRules:
        """`most` is what the account's books carry. Without books, prices reach the caller's executor as written."""
        if (rules := self._contract_rules.get(key := (account, dialect, supports, most))) is None:
            rules = self._rules_for(AccountSettings() if account is None else self.accounts[account], dialect, supports)
            if most is not None:
                rules = replace(rules, supports=rules.supports & most, subunit_tickers=self._subunit_tickers(rules))
            rules = self._contract_rules.setdefault(key, rules)
        return rules

    def _subunit_tickers(self, rules: ContractRules) -> frozenset[str]:
        tickers = {ticker for ticker, it in self.in_subunits.items() if it.currency == rules.currency}
        # VOD becomes VOD.L by a question, once its prices have been read.
        return frozenset(tickers).union(symbol for symbol, it in self.listings.items() if tickers.intersection(it))

    def _rules_for(self, account: AccountSettings, dialect: str | None, supports: frozenset[Kind]) -> ContractRules:
        rules = ContractRules(
            self.aliases,
            frozenset(self.ignore_fields + account.ignore_fields),
            frozenset(self.order_tools + account.order_tools),
            SHIPPED | self.dialects,
            reads_prose=account.prose == "read",
            supports=supports,
            currency=account.currency,
        )
        try:
            return in_dialect(dialect or account.dialect, rules)
        except UnknownDialect as error:
            raise Problem("invalid_request", str(error)) from None
