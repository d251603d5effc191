from llearn.policy.plugin.report import OutlinableCode
from llearn.policy.search.objectives.outlining import OutliningEstimate

# Six different instructions of four bytes each.
SHARED = tuple(16 * number + 4 for number in range(1, 7))


def code(name, *runs):
    return OutlinableCode(name, call_bytes=4, runs=list(runs))


def test_a_function_saves_what_it_has_in_common_with_the_others():
    estimate = OutliningEstimate({name: code(name, SHARED) for name in "abc"})
    # Its 24 bytes become a call of 4, and 70% of that is counted.
    assert estimate.bytes_saved(code("a", SHARED)) == 14
    assert estimate.bytes_saved(code("a", SHARED, SHARED)) == 28
    assert estimate.bytes_saved(code("a", SHARED[::-1])) == 0


def test_a_function_has_nothing_in_common_with_its_own_earlier_code():
    assert OutliningEstimate({"a": code("a", SHARED)}).bytes_saved(code("a", SHARED)) == 0
