import asyncio

from howdah.server import scheduler


def test_other_tasks_run_between_slices_and_callers_alternate(monkeypatch):
    monkeypatch.setattr(scheduler, "_SLICE_SECONDS", -1)  # one item in each slice
    slices, events = scheduler.TimeSliceScheduler(), []

    def generate_items(name):
        for index in range(3):
            events.append(name)
            yield index

    async def record_iterations():
        for _ in range(100):
            events.append(".")
            await asyncio.sleep(0)

    async def run_tasks():
        batches = (slices.collect_items(generate_items(name)) for name in "abc")
        return await asyncio.gather(record_iterations(), *batches)

    assert asyncio.run(run_tasks())[1:] == [[0, 1, 2]] * 3
    assert [names for names in "".join(events).split(".") if names] == list("abcabcabc")
