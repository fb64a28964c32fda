"""Replicas that take weights by the routes of vLLM, prime-rl's server or SGLang.

A reply's text is the path of the weights that "sampled" it, or "base"."""

import threading

from mock_model import MockModel, completion, error


class WeightsModel(MockModel):
    """`kind` is "vllm", "prime" (whose replies bear no label) or "sglang". `before_load` is called
    with each path, and may block or return an error."""

    def __init__(self, kind="vllm", **options):
        super().__init__(self._chat, **options)
        self.kind, self.before_load = kind, lambda path: None
        self._running = threading.Event()
        self.forget()
        self.routes = {"/v1/models": self._listing} | {
            path: lambda body, headers, action=action: action(body) or {}
            for path, action in self._actions().items()
        }

    def forget(self):
        """As after a restart that nobody saw."""
        self.path, self.label, self.adapters = "base", "default", {}
        self._running.set()

    def stop(self):
        super().stop()
        self.forget()

    @property
    def is_paused(self):
        return not self._running.is_set()

    def _actions(self):
        pause, resume = (lambda body: self._running.clear()), (lambda body: self._running.set())
        return {
            "vllm": {
                "/pause": pause,
                "/resume": resume,
                "/collective_rpc": lambda body: self._load(body["kwargs"]["weights_path"]),
                "/update_weight_version": lambda body: setattr(self, "label", body["new_version"]),
                "/weight_info": lambda body: {"weight_version": self.label},
                "/v1/load_lora_adapter": self._add_adapter,
                "/v1/unload_lora_adapter": self._drop_adapter,
            },
            "prime": {
                "/liveness": lambda body: None,
                "/pause": pause,
                "/resume": resume,
                "/update_weights": lambda body: self._load(body["weight_dir"]),
                "/load_lora_adapter": self._add_adapter,
                "/v1/unload_lora_adapter": self._drop_adapter,
            },
            "sglang": {
                "/pause_generation": pause,
                "/continue_generation": resume,
                "/update_weights_from_disk": lambda body: self._load(
                    body["model_path"], body["weight_version"]
                ),
                "/model_info": lambda body: {"weight_version": self.label},
                "/load_lora_adapter": self._add_adapter,
                "/unload_lora_adapter": self._drop_adapter,
            },
        }[self.kind]

    def _listing(self, body, headers):
        maker = "sglang" if self.kind == "sglang" else "vllm"
        return {"data": [{"id": name, "owned_by": maker} for name in ["m", *self.adapters]]}

    def _load(self, path, label=None):
        assert self.is_paused, "weights were loaded under running requests"
        if refusal := self.before_load(path):
            return refusal
        self.path, self.label = path, label or self.label

    def _add_adapter(self, body):
        if body["lora_name"] in self.adapters:
            return error(400, "it has already been loaded")
        if refusal := self.before_load(body["lora_path"]):
            return refusal
        self.adapters[body["lora_name"]] = body["lora_path"]

    def _drop_adapter(self, body):
        del self.adapters[body["lora_name"]]

    def _chat(self, body, headers):
        self._running.wait(120)
        path, label, name = self.path, self.label, body["model"]
        if self.kind == "sglang":
            name = name.partition(":")[2] or "m"
        if name != "m" and not (path := self.adapters.get(name)):
            unknown = error(400, "Got LoRA adapter that has never been loaded")
            return unknown if self.kind == "sglang" else error(404, "no such model")
        reply = completion(body, path)
        spans = [{"version": label, "start": 0, "end": len(path) + 1}]
        if self.kind == "sglang":
            reply["metadata"] = {"weight_version": label, "weight_versions": spans}
        elif self.kind == "vllm" and body.get("return_weight_versions"):
            reply["choices"][0]["weight_versions"] = spans
        return reply


def weights_folder(parent, version, adapter=False):
    folder = parent / f"weights-{version}"
    folder.mkdir(exist_ok=True)
    (folder / ("adapter_config.json" if adapter else "config.json")).write_text("{}")
    return folder
