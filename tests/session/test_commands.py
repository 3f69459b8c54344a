from graphmin_widget.session.commands import Commands


def test_a_pause_ends_the_commands_given_before_it_and_none_given_after():
    cancelled = []
    commands = Commands(lambda: cancelled.append(True))
    queued = commands.give()
    with commands.carrying_out() as running:
        commands.pause()
        later = commands.give()
    assert [c.is_stopped for c in (queued, running, later)] == [True, True, False]
    assert cancelled == [True]


def test_nested_work_belongs_to_the_command_that_the_thread_is_carrying_out():
    commands = Commands(lambda: None)
    with commands.carrying_out(commands.give()) as outer, commands.carrying_out() as inner:
        assert inner is outer
    with commands.carrying_out() as next_one:
        assert next_one is not outer
