"""The reward for an order's total. Usage: python scorer.py [PORT]"""

import sys
from typing import Any

import rollq


@rollq.scorer
def reward(
    completion: list[dict[str, Any]], parsed: str | None, answer: str, info: dict[str, str]
) -> dict[str, float]:
    price = str(int(answer) // int(info["quantity"]))
    results = [message["content"] for message in completion if message["role"] == "tool"]
    return {"correct": parsed == answer, "looked_up": price in results}


if __name__ == "__main__":
    reward.serve(port=int(sys.argv[1]) if len(sys.argv) > 1 else 8100)
