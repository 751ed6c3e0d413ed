import asyncio as _plan_asyncio


async def _plan_finish(ticket):
    await _plan_wait(ticket)
    return _plan_result(ticket)


async def _plan_settled(it):
    return it if it is None or isinstance(it, _plan_json_types) else await it


async def _plan_caught(it):
    try:
        return await _plan_settled(it)
    except Exception as error:
        return error


def _plan_gather(*calls, return_exceptions=False):
    each = _plan_caught if return_exceptions else _plan_settled
    return _plan_asyncio.gather(*[each(it) for it in calls])
