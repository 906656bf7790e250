"""Calls that go to a processor unjudged, under the real key: support reads and `allow_routes`.

Beside the pipeline, this is the only way from an agent to the real key. Each processor has a
module, which lists what may pass. A `call` is a method and a path, as in `GET /v1/charges`.
Parameters are read only once the route is known to be allowed. A scoped key's calls go through
`scoped_calls` as well.
"""
