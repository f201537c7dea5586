import pytest
from hypothesis import given
from hypothesis import strategies as st

from portfolio.versioned import Versioned

_STEPS = st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abcd"), st.sampled_from([None, "copy", 1, 2])))


@given(_STEPS)
def test_undoing_the_changes_gives_each_past_state_and_no_other(steps):
    """Each step sets or removes a key in one of several copies, or copies one."""
    copies = [(first := Versioned({"a": 0}), [(first.version, {"a": 0})])]
    for which, key, value in steps[:60]:
        it, past = copies[which % len(copies)]
        if value == "copy":
            copies.append((it.copy(), past.copy()))
            continue
        it.pop(key, None) if value is None else it.__setitem__(key, value)
        past.append((it.version, dict(it)))
    every = [version for _, past in copies for version, _ in past]
    for it, past in copies:
        for version, state in past:
            assert {key: old for key, old in (it | it.changes_since(version)).items() if old is not None} == state
        assert all(it.changes_since(other) is None for other in every if other not in dict(past))


def test_it_forgets_old_changes_and_says_so():
    first = (it := Versioned({})).version
    for number in range(1000):
        it["a"] = number
    last = it.version
    del it["a"]
    assert (it.changes_since(first), it.changes_since(last)) == (None, {"a": 999})


@pytest.mark.parametrize("change", ["it.update(a=1)", "it.setdefault('a')", "it.popitem()", "it.clear()", "it |= {}"])
def test_no_change_goes_unseen(change):
    with pytest.raises(TypeError, match="unseen"):
        exec(change, {"it": Versioned({"b": 1})})
