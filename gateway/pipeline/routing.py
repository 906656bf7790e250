"""Which processor a call is for. Where that is not certain, it is an error and never a guess."""

from collections.abc import Sequence

from gateway.domain.errors import InvalidRequest, NotAllowed
from gateway.pipeline.context import Context
from gateway.processors.base import Processor


def route(context: Context, agent_id: str | None, payment_id: str, named: str | None) -> Processor:
    """The one named, by its name or its kind; else by the id's shape; else the default.

    With no agent, as for an operator, every processor is open.
    """
    if named:
        return _one_of(context, agent_id, _named(context, agent_id, named))
    # An id that is plainly another processor's is not tried on one that the agent may use.
    by_shape = [one for one in context.processors.values() if one.recognises(payment_id)]
    return _one_of(context, agent_id, by_shape or list(context.processors.values()))


def route_by_kind(
    context: Context, agent_id: str, kind: str, named: str | None = None
) -> Processor:
    """For a processor's own surface, where the kind is settled."""
    candidates = _named(context, agent_id, named) if named else context.processors.values()
    return _one_of(context, agent_id, [one for one in candidates if one.kind == kind])


def processors_open_to(context: Context, agent_id: str | None) -> list[Processor]:
    allowed = context.config.policies[agent_id].processors if agent_id else context.processors
    return [context.processors[name] for name in sorted(allowed)]


def _named(context: Context, agent_id: str | None, named: str) -> list[Processor]:
    if named in context.processors:
        return [context.processors[named]]
    wanted = named.lower()
    if found := [p for p in context.processors.values() if wanted in (p.id.lower(), p.kind)]:
        return found
    choices = ", ".join(processor.id for processor in processors_open_to(context, agent_id))
    message = f"There is no processor {named[:80]!r}. The choices are: {choices}."
    raise InvalidRequest(message, param="processor")


def _one_of(context: Context, agent_id: str | None, candidates: Sequence[Processor]) -> Processor:
    settings = context.config.settings
    default = settings.server.default_processor
    if agent_id:
        allowed = context.config.policies[agent_id].processors
        candidates = [processor for processor in candidates if processor.id in allowed]
        default = settings.agents[agent_id].default_processor or default
    if not candidates:
        raise NotAllowed("This agent may not use that processor.", code="account_not_allowed")
    if len(candidates) == 1:
        return candidates[0]
    for processor in candidates:
        if processor.id == default:
            return processor
    choices = " or ".join(sorted(processor.id for processor in candidates))
    message = f"This could be for {choices}. Say which processor is meant."
    raise InvalidRequest(message, param="processor", code="processor_ambiguous")
