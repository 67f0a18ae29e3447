"""Calls an engine directly, without a database."""

from contextlib import closing

from closecall.engines.chat import ChatEngine
from closecall.engines.decisions import DecisionsEngine
from closecall.engines.evidence import evidence_of
from closecall.engines.ledger import Ledger
from closecall.engines.transport import Transport
from closecall.model.connections import Connection, Route
from closecall.model.definitions import Definition
from closecall.model.traces import Message, Trace

DESK = Definition(key="desk", prompt="Which desk?", options={"seating": None, "baggage": "Lost bags"})
RUDE = Definition(key="rude", kind="noul", prompt="Rude?", criteria={"true": "Hostile", "false": "Civil"})
MET = Definition(key="met", kind="score", prompt="Was it met?", levels=["unmet", "partly", "fully"])
TRACE = Trace(id="t1", input="My baggage is lost", output="It is fully refunded")


def changed(definition, **changes):
    return definition.model_copy(update=changes)


def conversation(*texts):
    roles = ("user", "assistant")
    return Trace(id="long", messages=[Message(role=roles[i % 2], content=t) for i, t in enumerate(texts)])


def ask(provider, *definitions, trace=TRACE, model="jev-latest", key=None, calls=None, **settings):
    """`calls` collects each call as the ledger last saw it."""
    connection = Connection(
        name="fake", url=provider.url, model=model, **{"requests_per_minute": 10**6} | settings
    )
    route = Route(connection, connection.api_for(connection.engine_for()), model)
    calls = {} if calls is None else calls
    ledger = Ledger("test", lambda call: calls.update({call.id: call}))
    with closing(Transport(route, key or provider.key)) as transport:
        engine = (ChatEngine if route.api == "chat" else DecisionsEngine)(transport)
        answers = engine.ask(evidence_of(trace, definitions[0]), definitions, ledger)
    return answers[0] if len(answers) == 1 else answers
