"""Ways to make the world's seller `a` take its time."""

from tests.harness.parties import reply


def answer_after(world, seconds):
    """It keeps each paid request open for that long."""
    world.a.work = lambda sent: world.clock.sleep(seconds) or sent


def sell_jobs(world, seconds, pending=None):
    """It accepts jobs that take that long. Returns the job's age at each poll."""
    polls = []
    world.a.work = lambda _: {"status": "queued", "poll_url": f"/jobs/{world.clock.now()}"}

    def seller(url, headers, body):
        if not (began := url.partition("/jobs/")[2]):
            return world.a(url, headers, body)
        polls.append(age := world.clock.now() - float(began))
        return reply(200, {"pages": 3}) if age >= seconds else pending or reply(202, {})

    world.internet["a.example"] = seller
    return polls
