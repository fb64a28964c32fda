"""A taskset with a stateful tool: task N wants N coins in the vault. `task.fault` makes it sick."""

import asyncio
import os
import random
from pathlib import Path

import verifiers.v1 as vf


def note(event):
    with Path("events").open("a") as events:
        events.write(f"{event} {os.getpid()} -\n")


class VaultState(vf.State):
    coins: int = 0


class Vault(vf.Toolset[vf.ToolsetConfig, VaultState]):
    TOOL_PREFIX = "vault"

    async def setup(self):
        note("start")
        self._exit_stack.callback(note, "close")

    @vf.tool
    async def add(self, coins: int) -> str:
        """Put coins in the vault."""
        self.state.coins += coins
        await asyncio.sleep(3600 if coins == 999 else 0)
        if coins < 0:
            raise ValueError("coins must be positive")
        return f"It holds {self.state.coins}."


class VaultData(vf.TaskData):
    target: int
    lot: float


class VaultTaskConfig(vf.TaskConfig):
    tools: vf.ToolsetConfig = vf.ToolsetConfig()
    fault: str = ""


class VaultTask(vf.Task[VaultData, VaultState, VaultTaskConfig]):
    @classmethod
    def toolsets(cls, config):
        return [Vault(config.tools)]

    async def reach(self, stage):
        if self.config.fault == f"{stage} once" and not Path("raised").exists():
            Path("raised").touch()
        elif self.config.fault == f"{stage} exit":
            raise SystemExit(3)
        elif self.config.fault == f"{stage} hang":
            await asyncio.sleep(3600)
        elif self.config.fault not in (stage, f"{stage} {self.data.target}"):
            return
        raise KeyError(f"no luck in {stage}")

    async def setup(self, runtime):
        await self.reach("setup")
        if self.config.fault == "command":
            await runtime.run(["touch", str(Path("ran").resolve())], {})

    async def finalize(self):
        await self.reach("finalize")

    @vf.stop
    async def overfull(self, trace: vf.Trace) -> bool:
        if trace.num_turns:
            await self.reach("stop")
        return trace.state.coins > 100

    @vf.reward(weight=2)
    async def filled(self, trace: vf.Trace) -> float:
        await self.reach("reward")
        if url := os.environ.get("VAULT_HIDDEN_JUDGE"):
            try:
                await vf.Judge(vf.JudgeConfig(base_url=url)).complete("Well?")
            except Exception:
                return 0
        return float("nan" if self.config.fault == "nan" else trace.state.coins == self.data.target)

    @vf.metric
    async def coins(self, trace: vf.Trace) -> dict[str, float]:
        await self.reach("metric")
        secret = {"secret": self.secret} if hasattr(self, "secret") else {}
        return {"coins": trace.state.coins} | secret


class VaultConfig(vf.TasksetConfig):
    count: int = 4
    image: str | None = None
    is_endless: bool = False
    has_secret: bool = False  # Its tasks are then more than their data.
    task: VaultTaskConfig = VaultTaskConfig()


class VaultTaskset(vf.Taskset[VaultTask, VaultConfig]):
    @property
    def INFINITE(self):
        return self.config.is_endless

    def load(self):
        for n in range(1, self.config.count + 1):
            data = VaultData(
                prompt=f"Put in {n}",
                system_prompt="Use the vault.",
                target=n,
                lot=random.random(),
                image=self.config.image,
            )
            task = VaultTask(data, self.config.task)
            if self.config.has_secret:
                task.secret = n * 11
            yield task


async def brevity(trace: vf.Trace) -> float:
    return 1 / len(trace.last_reply)


__all__ = ["VaultTaskset"]

if __name__ == "__main__":
    Vault.run()
