from mcpflask.bus import interface


def test_marks_are_bounded_and_the_stalest_go_first(monkeypatch):
    monkeypatch.setattr(interface, "MAX_MEMORY_MARKS", 4)
    bus = interface.MemoryBus()
    for key in "abcade":
        bus.mark(key)
    assert [key for key in "abcde" if bus.age(key) is not None] == ["a", "c", "d", "e"]
