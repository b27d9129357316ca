"""The worker loop.

Its unit is a run: the consecutive messages of one key that it holds, usually just one. Lanes, which
are threads or tasks, call the handlers (`lanes`) within their timeouts (`timeouts`), and
report to one asyncio loop (`dispatch`). That owns the locks (`locks`) and makes every call
(`calls`).
"""
