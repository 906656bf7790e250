"""Serves given objects to a real adapter on loopback, with none of the sandboxes' beliefs."""

from urllib.parse import parse_qs

from gateway.sandbox.harness import Sandbox, already
from gateway.sandbox.messages import Response
from tests.processors.rigs import Rig


class Replay(Sandbox):
    def __init__(self, clock):
        super().__init__(self)
        self._answers = {}
        self._held = {}

    def answer(self, method, path, body, status=200):
        self._answers[method, path] = Response.from_json(status, body)

    def decode(self, query, body):
        return parse_qs(query)

    def admit(self, request):
        fixed = self._answers.get((request.method, request.path))
        return already(fixed or Response.from_json(*self.look_up(request)))


class StripeReplay(Replay):
    """The recordings were not made with the gateway's requests, so two things are supplied.

    What a request expands is taken from the other objects that are held. An intent from before
    `latest_charge` existed gets it from its `charges`, which that field replaced.
    """

    api_key = "sk_test_replay"

    def hold(self, *objects):
        self._held |= {one["id"]: one for one in objects}

    def look_up(self, request):
        collection, _, object_id = request.path.removeprefix("/v1/").partition("/")
        if object_id in ("", "search"):
            found = {"object": "list", "data": self._listed(collection, request), "has_more": False}
        elif not (found := self._held.get(object_id)):
            return 404, {"error": {"type": "invalid_request_error", "code": "resource_missing"}}
        for path in request.params.get("expand[]", ()):
            found = self._expand(found, path.split("."))
        return 200, found

    def _listed(self, collection, request):
        filters = request.params.keys() & {"charge", "customer"}
        return [
            one
            for one in self._held.values()
            if f"{one['object']}s" == collection
            and all([one[name]] == request.params[name] for name in filters)
        ]

    def _expand(self, value, path):
        if isinstance(value, list):
            return [self._expand(one, path) for one in value]
        if isinstance(value, str):
            value = self._held[value]
        if value is None or not path:
            return value
        name, *rest = path
        if name == "latest_charge" and name not in value:
            value = value | {name: next(iter(value["charges"]["data"]), None)}
        return value | {name: self._expand(value[name], rest)}


class SquareReplay(Replay):
    api_key = "sandbox_replay"

    def hold(self, kind, *objects):
        self._held.setdefault(f"{kind}s", {}).update({one.get("id"): one for one in objects})

    def look_up(self, request):
        collection, _, object_id = request.path.removeprefix("/v2/").partition("/")
        held = self._held.get(collection, {})
        if object_id in ("", "search"):
            return 200, {collection: list(held.values())} if held else {}
        if object_id in held:
            return 200, {collection.removesuffix("s"): held[object_id]}
        return 404, {"errors": [{"category": "INVALID_REQUEST_ERROR", "code": "NOT_FOUND"}]}


class StripeReplayRig(Rig):
    kind, sandbox_class = "stripe", StripeReplay


class SquareReplayRig(Rig):
    kind, sandbox_class = "square", SquareReplay
