from mcpflask.bus import memory


def test_marks_are_bounded_and_the_stalest_go_first(monkeypatch):
    monkeypatch.setattr(memory, "MAX_MARKS", 4)
    bus = memory.MemoryBus()
    for key in "abcade":
        bus.mark(key)
    assert [key for key in "abcde" if bus.age(key) is not None] == ["a", "d", "e"]
