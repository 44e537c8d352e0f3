"""An MCP server on stdio with one tool. It notes each call's arguments in the file that it is given."""

import json
import sys
from pathlib import Path

TOOL = {
    "name": "get_weather",
    "description": "The weather in a city.",
    "inputSchema": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    "annotations": {"readOnlyHint": True},  # without it, Codex wants the user's approval
}


def answer(method, params):
    match method:
        case "initialize":
            about = {"name": "weather", "version": "1"}
            version = params["protocolVersion"]
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}}
        case "tools/list":
            return {"result": {"tools": [TOOL]}}
        case "tools/call":
            with Path(sys.argv[1]).open("a", encoding="utf-8") as calls:
                print(json.dumps(params["arguments"]), file=calls)
            return {"result": {"content": [{"type": "text", "text": "rain, 9 C"}]}}
    return {"error": {"code": -32601, "message": f"There is no method {method}."}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
