"""These start a real vLLM, so only `./run vllm-test` runs them."""

import os

collect_ignore_glob = [] if os.environ.get("ROLLQ_VLLM_PYTHON") else ["*"]
