"""The shop's tools, on the official MCP SDK. Usage: python tools.py [PORT]"""

import sys

from mcp.server.fastmcp import FastMCP
from mcp.server.fastmcp.exceptions import ToolError

PRICES = {"eraser": 60, "notebook": 340, "pencil": 85, "ruler": 175, "stapler": 1190}

shop = FastMCP("shop", port=int(sys.argv[1]) if len(sys.argv) > 1 else 8101, log_level="WARNING")


@shop.tool()
def list_items() -> str:
    """Name everything that the shop sells."""
    return ", ".join(PRICES)


@shop.tool()
def get_price(item: str) -> int:
    """Get the price of one item, in cents."""
    if item not in PRICES:
        raise ToolError(f"the shop has no {item!r}; try list_items")
    return PRICES[item]


if __name__ == "__main__":
    shop.run(transport="streamable-http")
