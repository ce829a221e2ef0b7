from kuntur._daemon.backoff import Backoff


def test_the_wait_doubles_to_its_ceiling_and_is_forgiven_after_a_long_run():
    backoff = Backoff()
    runs = [0, 0, 0, 0, 29, 30, 0]
    waits = [backoff.after_run(run, recovered_after=30, ceiling=0.5) for run in runs]
    assert waits == [0.1, 0.2, 0.4, 0.5, 0.5, 0.1, 0.2]
