"""Classifies text that the grammar did not parse (a question, a negation, a condition), to explain the refusal."""

from gateway.assistant.grammar.cancels import CANCEL
from gateway.assistant.grammar.meaning import Intent, Topic, Vocabulary
from gateway.assistant.grammar.patterns import fits, mentions
from gateway.assistant.grammar.tokens import Tokens

_ASKS = (
    "[please] (should | shall | can | could | would | will | is | are | was | were | did | does | do (i | you | we) "
    "| what | what's | whats | why | why'd | how | how's | which | who | where "
    "| when (did | should | is | will | do)) ANY*"
)
_POLITE_ORDER = (
    "[please] (can | could | would | will) you [please] "
    "(buy | sell | put | cap | set | short | sellshort | cover | buytocover | long | go) ANY*"
)
POLITELY = "((can | could | would | will) you | (can | could) (i | we) | is it possible to) [please] [help me [to]]"
_GREETING = "(hi | hello | hey | please | ok | okay | so | and | also | then | ,)*"
_REQUEST = f"{_GREETING} ({POLITELY} | how would (it | that | this) have (done | performed)) ANY*"
_FOR_AN_OPINION = (
    f"{_GREETING} ((would | will) you (buy | sell | trade | go | short | enter | exit | use | take) "
    f"| {POLITELY} (tell | explain | say | recommend | advise | suggest | think | consider | really | ever)) ANY*"
)
_CONDITION = "if | when | whenever | once | unless | until | provided | assuming | in case | (as | so) (long | soon) as"
INDICATOR = (
    "rsi | macd | sma | ema | vwap | bollinger | moving average | crosses | crossover | oversold | overbought "
    "| breakout | dip~"
)

_NOT_ORDERS = {
    "a negation": "never | not | no | nope | cannot | can't | won't | wouldn't | shouldn't | didn't | doesn't | isn't "
    "| avoid | without | neither | nor | stop (buying | selling | shorting) | refrain | hold off | refuse~ | hate "
    "| cant | wont | wouldnt | shouldnt | didnt | doesnt | isnt | mustn't",
    "a condition": f"{_CONDITION} | except | otherwise | either | or | depending | after | before | while | till",
    "not a cancel that I can read": f"({CANCEL} | cancelling | canceling) ANY* (order~ | I) "
    "| (close | drop | delete | remove | scrap | stop | rid of) (my | the | that | F) [ANY] [ANY] [ANY] order~",
    "not an exit level that I can read": "my [T] [trailing] (stop~ | stoploss | takeprofit)",
    "taken back": "kidding | joking | jk | wait | nevermind | scratch that | cancel | forget | ignore "
    "| disregard | oops | cancelled | canceled | cancelling | canceling | cxl",
    "hypothetical": "maybe | perhaps | might | would | could | should | suppose | imagine | pretend | hypothetically "
    "| thinking | considering | wondering | tempted | example | probably | wish | remind | plan | planning "
    "| going to | will | i'll",
    "about the past": "bought | sold | shorted | covered | did | was | were | had | yesterday | ago | already "
    "| earlier | (i | we | just) put",
    "a remark on a position": "(i'm | im | i am | we're | we are | is | are | currently | still) [ANY] (short | long)",
    "reported speech": "said | say~ | told | tells | wrote | suggest~ | suggested | recommends | thinks "
    '| wants | asked | "',
}
_NOT_STRATEGIES = ("a negation", "taken back", "hypothetical", "about the past", "reported speech")
_SHORT, _LEVERAGE = "a short position", "leverage"
FIXES = {
    "an indicator rule": "A strategy can follow one: state it in a message of its own, with one instrument and "
    'an entry, as in "buy 5 QQQ on daily bars when RSI is below 30"',
    _SHORT: "That needs an account of kind margin or perpetual",
    _LEVERAGE: "That needs an account of kind perpetual, or of kind margin, which borrows up to its max_leverage "
    "and takes no leverage on an order",
    "a reversal in one order": "Close the position, and enter once that has filled",
}
_EVERY_HOLDING = (
    "(sell | close | dump | liquidate | exit | flatten | cover) F [[of] my] "
    "[position~ | holdings | portfolio | shorts | longs] [.] | (flatten | go flat) [.]"
)
_UNSUPPORTED = {
    "an indicator rule": INDICATOR,
    "a change to a position's margin": "(add | top up | increase | remove | withdraw) ANY* (margin | collateral) "
    "(to | on | from | of | for)",
    "cross margin": "cross margin | L cross | cross L",
    _SHORT: "short | shorting | sellshort | cover | buytocover",
    _LEVERAGE: "leverage | leveraged | margin | collateral | (at | with | it | (N | D) [of] T) L | L (long | short)",
    "a reversal in one order": "(flip | reverse) [my | the] (T | position | long | short | to)",
    "an option": "calls | puts | (call | put) option~",
    "a trailing stop of this form": "trailing | trail",
    "a schedule": "tomorrow | tonight | later | (every | each | next) (day | week | month | morning | hour) | monthly "
    "| monday~ | tuesday~ | wednesday~ | thursday~ | friday~ | at [the] (open | close) | noon | N (am | pm) "
    "| in (N | a | an) (minute~ | hour~ | day~ | week~)",
    "a size that another order decides": "proceeds | remainder",
    "a condition": _CONDITION,
}

_ADVICE = (
    "should (i | we) | recommend | advice | advise "
    "| (good | bad | best | right) (idea | buy | time | investment | stock~) "
    "| do you think | worth buying | will T | going to (go | rise | fall | crash) | predict | what to (buy | sell) "
    "| undervalued | overvalued | would you (buy | sell) | tip~ | a (buy | sell) ?"
)
_WHAT_IF = "what if | (what | how) would"
_HELP = "help | what can (you | i) (do | say) | how (do | can) i | how does (this | it) work | commands"
_TOPICS: dict[Topic, str] = {
    "rejection": "rejected | rejection~ | blocked | refused | denied | fail | failed | go through",
    "draft": "draft | what did you understand",
    "headroom": "headroom | room",
    "limits": "limit~ | cap~ | restricted | max (drawdown | leverage)",
    "margin": "margin | liquidation | liquidated | leverage | leveraged | funding | borrow | exposure",
    "exits": "stop~ | stoploss | takeprofit | exits",
    "pnl": "pnl | p&l | profit | loss | losses | performance | am i (doing | up | down)",
    "cash": "cash | balance | buying power | equity",
    "orders": "order~ | trade~ | fill~ | filled | did (i | we | you)",
    "positions": "position~ | holding~ | portfolio | own | shorts | longs | am i (short | long) "
    "| do (i | we) (hold | have)",
    "status": "status | halted | paused",
}


def is_question(sentence: Tokens) -> bool:
    return mentions("?", sentence) or fits(_ASKS, sentence)


def is_polite_request(sentence: Tokens) -> bool:
    """Whether a question only asks for something to be done. "Would you buy...?" asks for advice."""
    return fits(_REQUEST, sentence) and not fits(_FOR_AN_OPINION, sentence)


def why_no_order(sentence: Tokens) -> str | None:
    if is_question(sentence):
        return "a question"
    return next((what for what, words in _NOT_ORDERS.items() if mentions(words, sentence)), None)


def why_no_strategy(clause: Tokens) -> str | None:
    """A strategy is made of conditions, and says what its stop "should" be."""
    words = [
        it
        for at, it in enumerate(clause)
        if not fits("(should | will | (could | would) (you | like)) ANY*", clause[at : at + 2])
    ]
    return next((what for what in _NOT_STRATEGIES if mentions(_NOT_ORDERS[what], words)), None)


def what_is_unsupported(sentence: Tokens, vocabulary: Vocabulary) -> str | None:
    if fits(_EVERY_HOLDING, sentence):
        return "an order for every holding"
    carried = {_SHORT: vocabulary.shorts, _LEVERAGE: vocabulary.perpetuals}
    return next((what for what, it in _UNSUPPORTED.items() if not carried.get(what) and mentions(it, sentence)), None)


def enquiry(tokens: Tokens) -> tuple[Intent | None, Topic | None]:
    """The intent and the topic of a message that asks for something other than a change."""
    if mentions(_ADVICE, tokens) and not mentions("how should i", tokens):
        return "advice", None
    if mentions(_HELP, tokens) or fits("? | (hi | hello | hey) [.]", tokens):
        return "help", None
    asks = is_question(tokens) or fits("[please] (show | list | tell me | explain) ANY* | [my] ANY [.]", tokens)
    if asks and not fits(_POLITE_ORDER, tokens):
        topic = next((topic for topic, words in _TOPICS.items() if mentions(words, tokens)), None)
        if topic and mentions(_WHAT_IF, tokens):
            # Today's figures would pass for the answer.
            return "data", None
        if topic or fits("why [not] [?]", tokens):
            return "data", topic or "rejection"
    return None, None
