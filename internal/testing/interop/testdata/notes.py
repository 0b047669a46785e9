"""A server on the official Python SDK, with tools that reach for files and the network."""

import socket
import subprocess
import tempfile

from mcp.server.fastmcp import FastMCP

server = FastMCP("notes")


@server.tool()
def copy(path: str) -> str:
    """Reads a file through a child process and a temporary file."""
    with tempfile.TemporaryFile("w+") as scratch:
        child = subprocess.run(["cat", path], stdout=scratch, stderr=subprocess.STDOUT, stdin=subprocess.DEVNULL)
        scratch.seek(0)
        return f"{child.returncode}: {scratch.read()}"


@server.tool()
def connect(port: int) -> str:
    """Connects to a port of this machine."""
    with socket.create_connection(("localhost", port)):
        return "connected"


server.run()
