"""The gateway in a thread of the test's own process: a real socket, and a quick start."""

import asyncio
import threading
from collections import deque
from concurrent.futures import Future

import uvicorn

from adapters import LlmAdapter
from app.config.settings import Settings
from app.server.protocol import HttpProtocol
from app.service import create_app
from tests.support.streams import says
from tests.support.weir import Weir, eventually

SCRIPTED = {"adapter": "tests.support.inprocess:ScriptedAdapter", "retry": {"initial_delay_ms": 0}}


class ScriptedAdapter(LlmAdapter):
    """Each attempt plays the next script: chunks, seconds to sleep, or an exception to raise."""

    def __init__(self, settings=None):
        super().__init__(settings)
        self.calls = []
        self._scripts = deque()

    def script(self, *scripts):
        """Replaces what is left of earlier scripts, and forgets earlier calls."""
        self._scripts = deque(scripts)
        self.calls = []

    async def stream(self, options):
        self.calls.append(options)
        for step in self._scripts.popleft() if self._scripts else says("Hello"):
            if isinstance(step, Exception):
                raise step
            if isinstance(step, int | float):
                await asyncio.sleep(step)
            else:
                yield step


class _PromptServer(uvicorn.Server):
    """uvicorn's own looks only every 0.1 s whether it should stop, and hundreds of tests wait."""

    def __init__(self, config):
        super().__init__(config)
        self._stopped = Future()

    async def main_loop(self):
        # The first tick sets the default headers.
        await self.on_tick(0)
        await asyncio.wrap_future(self._stopped)

    def stop(self):
        if not self.should_exit:
            self.should_exit = True
            self._stopped.set_result(None)


class InProcessWeir(Weir):
    """Without a `config`, it has the one route `scripted`. `settings` are those of `Settings`."""

    def __init__(self, folder, config=None, protocol=HttpProtocol, **settings):
        env = {"WEIR_API_KEY": settings["api_key"]} if "api_key" in settings else {}
        super().__init__(folder, config or {"providers": {"scripted": SCRIPTED}}, env)
        paths = {"config": self.folder / "weir.yaml", "data_dir": self.folder / "data"}
        app = create_app(Settings(**paths | settings))
        self.gateway = app.state.gateway
        config = uvicorn.Config(
            app,
            port=self.port,
            http=protocol,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=1,
        )
        self._server = _PromptServer(config)
        self._thread = threading.Thread(target=self._server.run, daemon=True)

    def adapter(self, route="scripted"):
        return self.gateway.table.routes[route].adapter

    def start(self):
        self._thread.start()
        eventually(lambda: self._server.started or not self._thread.is_alive())
        assert self._server.started
        return self

    def stop(self):
        self._server.stop()
        self._thread.join()

    def __enter__(self):
        return self.start()
