"""Stagebell for Python: a client of its HTTP API, and agents that are typed functions."""

from ._agent import Agent, agent
from ._call import Call, Cancelled, Failure, Rejected, Result
from ._client import AsyncClient
from ._errors import Error, Invalid, NotFound, Refused, RunFailed, TimedOut, Unavailable
from ._files import File
from ._plain import Client
from ._runs import Event, Question, Run, RunError, Status, Summary
from ._serve import serve

__all__ = [
    "Agent",
    "AsyncClient",
    "Call",
    "Cancelled",
    "Client",
    "Error",
    "Event",
    "Failure",
    "File",
    "Invalid",
    "NotFound",
    "Question",
    "Refused",
    "Rejected",
    "Result",
    "Run",
    "RunError",
    "RunFailed",
    "Status",
    "Summary",
    "TimedOut",
    "Unavailable",
    "agent",
    "serve",
]
