"""How each kind of inference server takes weights."""

import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from .endpoint import Endpoint, Refused

# A balancer that picks one of two servers at random passes once in 2 ** 24.
READINGS_OF_ONE_SERVER = 24


@dataclass(frozen=True, eq=False)
class Weights:
    run_id: str
    generation: int
    version: int
    path: str
    is_adapter: bool
    base_model: str
    oldest_in_use: int  # The lowest version that an open group may still be sampled from.

    @property
    def run_prefix(self) -> str:
        return f"rollq-{self.run_id}-"

    @property
    def label(self) -> str:
        """Also the adapter's name."""
        return f"{self.run_prefix}{self.generation}-{self.version}"

    def has_outdated(self, adapter: str) -> bool:
        prefix, _, version = adapter.rpartition("-")
        is_ours = adapter.startswith(self.run_prefix) and version.isdigit()
        is_this_generation = self.label.startswith(prefix + "-")
        return is_ours and not (is_this_generation and int(version) >= self.oldest_in_use)


class Server(ABC):
    """One replica, from its start until it is next away."""

    load_adapter_path: str
    unload_adapter_path: str
    adapter_flags: str

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.labels_replies: bool | None = None

    @abstractmethod
    def label(self) -> str | None:
        """None if it keeps none."""

    @abstractmethod
    def load_checkpoint(self, weights: Weights) -> None:
        """Requests under way go on afterwards. If it fails, the server stays paused, since its
        weights may be half written."""

    def model_name(self, weights: Weights) -> str:
        return weights.label if weights.is_adapter else weights.base_model

    def has(self, weights: Weights) -> bool:
        if weights.is_adapter:
            return weights.label in self._adapters()
        return self.label() in (weights.label, None)

    def load(self, weights: Weights) -> None:
        if weights.is_adapter:
            self._check_base(weights)
            self._load_adapter(weights)
            return
        self.load_checkpoint(weights)
        if self.labels_replies is None:
            self.labels_replies = weights.label in say_hello(self.endpoint, weights.base_model)

    def _check_base(self, weights: Weights) -> None:
        label = self.label() or ""
        if label.startswith("rollq-") and not label.startswith(weights.run_prefix):
            raise Refused(
                "it holds a checkpoint of another run, which the adapter would be added to; "
                "restart it"
            )

    def _adapters(self) -> list[str]:
        return [model["id"] for model in listed_models(self.endpoint)]

    def _load_adapter(self, weights: Weights) -> None:
        """Each version has a name of its own, which a restarted server refuses."""
        try:
            for name in self._adapters():
                if name == weights.label or weights.has_outdated(name):
                    self.endpoint.post(self.unload_adapter_path, lora_name=name)
            self.endpoint.post(
                self.load_adapter_path, lora_name=weights.label, lora_path=weights.path
            )
        except Refused as refusal:
            raise Refused(f"{refusal}; adapters need {self.adapter_flags}") from None


class Vllm(Server):
    load_adapter_path = "load_lora_adapter"
    unload_adapter_path = "unload_lora_adapter"
    adapter_flags = "VLLM_ALLOW_RUNTIME_LORA_UPDATING=1, --enable-lora and enough --max-lora-rank"

    def label(self) -> str | None:
        info = self.endpoint.get_if_there("/weight_info")
        return None if info is None else str(info["weight_version"])

    def load_checkpoint(self, weights: Weights) -> None:
        keeps_label = self.label() is not None
        if keeps_label and self.labels_replies is None:
            self._check_it_is_alone()
        try:
            # An open group keeps its cache_salt, and would reuse what the old weights cached.
            self.endpoint.post("/pause?mode=keep&clear_cache=true")
        except Refused as refusal:
            raise Refused(f"{refusal}; start vLLM with VLLM_SERVER_DEV_MODE=1") from None
        if keeps_label:  # So that nobody takes half-written weights for the last ones.
            self.endpoint.post("/update_weight_version", new_version="loading")
        self._reload(weights.path)
        if keeps_label:
            self.endpoint.post("/update_weight_version", new_version=weights.label)
        self.endpoint.post("/resume")

    def _check_it_is_alone(self) -> None:
        """Behind a balancer, one server could get the weights and another their label."""
        mark = f"loading-{secrets.token_hex(8)}"
        self.endpoint.post("/update_weight_version", new_version=mark)
        if any(self.label() != mark for _ in range(READINGS_OF_ONE_SERVER)):
            raise Refused("several servers answer there; pass the replicas' own URLs as `urls`")

    def _reload(self, path: str) -> None:
        self.endpoint.post(
            "/collective_rpc", method="reload_weights", kwargs={"weights_path": path}
        )


class PrimeVllm(Vllm):
    """prime-rl's server, which adds routes to vLLM's."""

    load_adapter_path = "/load_lora_adapter"

    def _reload(self, path: str) -> None:
        self.endpoint.post("/update_weights", weight_dir=path)


class Sglang(Server):
    load_adapter_path = "/load_lora_adapter"
    unload_adapter_path = "/unload_lora_adapter"
    adapter_flags = "--enable-lora, --max-lora-rank and --lora-target-modules"

    def label(self) -> str | None:
        return str(self.endpoint.get("/model_info")["weight_version"])

    def model_name(self, weights: Weights) -> str:
        """It takes an adapter's bare name for the base model, without a word."""
        return weights.base_model + (f":{weights.label}" if weights.is_adapter else "")

    def load_checkpoint(self, weights: Weights) -> None:
        self.endpoint.post("/pause_generation", mode="retract")
        self.endpoint.post(
            "/update_weights_from_disk", model_path=weights.path, weight_version=weights.label
        )
        self.endpoint.post("/continue_generation")


def listed_models(endpoint: Endpoint) -> list[dict[str, Any]]:
    models: list[dict[str, Any]] = endpoint.get("models")["data"]
    return models


def say_hello(endpoint: Endpoint, model: str) -> str:
    """The whole reply, with any label that it bears."""
    hello = [{"role": "user", "content": "Hello"}]
    asked = {"model": model, "messages": hello, "max_tokens": 1, "return_weight_versions": True}
    return str(endpoint.post("chat/completions", **asked))


def identify(endpoint: Endpoint) -> Server:
    makers = {model.get("owned_by") for model in listed_models(endpoint)}
    if "sglang" in makers:
        return Sglang(endpoint)
    if "vllm" in makers:
        return Vllm(endpoint) if endpoint.get_if_there("/liveness") is None else PrimeVllm(endpoint)
    raise Refused(
        "it is neither vLLM nor SGLang; if it is a router, pass the replicas' own URLs as `urls`, "
        "and otherwise load the weights yourself and call announce()"
    )
