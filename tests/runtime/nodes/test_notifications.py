from tests.harness import CONFIG, eventually
from tests.notify.receiver import Receiver
from tests.notify.test_served import ENV, reasons, set_state


def test_one_node_delivers_and_another_goes_on_where_it_died(node):
    with Receiver() as receiver:
        one = node("one", CONFIG + receiver.table(), ENV)
        set_state(one, "reducing", "1")
        eventually(receiver.got)
        two = node("two", CONFIG + receiver.table(), ENV)
        set_state(two, "halted", "2")
        eventually(lambda: len(receiver.got()) == 2)
        assert len(receiver.calls) == 2
        one.kill()
        set_state(two, "active", "3")
        eventually(lambda: len(receiver.got()) == 3)
        assert reasons(receiver) == ["1", "2", "3"]
