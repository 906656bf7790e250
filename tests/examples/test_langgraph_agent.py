"""The example agent, with a scripted model and a real gateway."""

import subprocess
import sys
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import langsmith
import pytest
from langgraph.checkpoint.memory import InMemorySaver

from examples.langgraph_agent.agent import SupportAgent
from examples.langgraph_agent.callbacks import callback_server
from gateway.client import Client, OutcomeUnknown
from gateway.sandbox import CommitThenError
from tests.examples.scripted import ScriptedModel
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT
from tests.helpers.paths import ROOT
from tests.helpers.processes import environment, free_port

HELD = "Your refund of 500.00 USD is being reviewed, and has not been issued yet."
PAID = "Your refund of 500.00 USD has been issued."
REJECTED = "Your request for a refund of 500.00 USD was reviewed, and was not approved."


@pytest.fixture
def shop(deployment, callbacks):
    langsmith.configure(enabled=False)
    deployment.clock.set(datetime.now(UTC).isoformat())  # Callbacks must be fresh.
    deployment.stripe.add_charge(90_000, metadata={"order_id": "A-1"})
    return deployment


@pytest.fixture
def chat(shop, callbacks):
    """The gateway's callbacks are recorded, so that a test delivers each when it likes."""
    shop.start()
    chat = SimpleNamespace(said=[], model=ScriptedModel(), woken=threading.Event())
    http, saver = httpx.Client(verify=False), InMemorySaver()
    gateway = Client(shop.url, shop.keys[AGENT], max_retries=0, http_client=http)

    def restart():
        chat.agent = SupportAgent(
            chat.model, gateway, saver, lambda _, text: chat.said.append(text)
        )

    def wake(thread_id):
        chat.woken.set()
        chat.agent.wake(thread_id)

    def deliver(tamper=b""):
        request = eventually(lambda: callbacks.received)[-1]
        headers = {k: v for k, v in request.headers.items() if k.startswith("webhook-")}
        url = f"http://127.0.0.1:{server.server_port}"
        return http.post(
            url, content=request.body + tamper, headers=headers, timeout=30
        ).status_code

    chat.restart, chat.deliver, chat.http = restart, deliver, http
    chat.is_paused = lambda thread_id="t": bool(
        chat.agent.graph.get_state({"configurable": {"thread_id": thread_id}}).interrupts
    )
    restart()
    with http, callback_server(0, callbacks.secret, wake) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield chat
        server.shutdown()


def the_request(shop):
    [(request_id,)] = shop.sql("SELECT id FROM requests")
    return request_id


@pytest.mark.slow
def test_the_command_pauses_and_is_resumed_by_the_gateway(shop, callbacks):
    port = free_port()
    shop.start(agent={"callback_url": f"http://127.0.0.1:{port}/"})
    variables = environment(
        REFUND_GATEWAY_URL=shop.url,
        REFUND_GATEWAY_KEY=shop.keys[AGENT],
        CALLBACK_SECRET=callbacks.secret,
        LANGSMITH_TRACING="true",  # The model checks that the example overrides this.
        LANGSMITH_ENDPOINT=callbacks.url,
    )
    command = ["examples.langgraph_agent", "tests.examples.scripted:model", f"--port={port}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-m", *command], cwd=ROOT, env=variables, **pipes
    ) as agent:
        watchdog = threading.Timer(90, agent.kill)
        watchdog.daemon = True
        watchdog.start()
        print("A-1 50000", file=agent.stdin, flush=True)
        assert (agent.stdout.readline(), shop.paid()) == (f"Agent: {HELD}\n", [])
        shop.approve(the_request(shop))
        assert agent.stdout.readline() == f"Agent: {PAID}\n"
    watchdog.cancel()

    assert (agent.returncode, shop.paid(), callbacks.received) == (0, [50_000], [])


def test_small_refunds_do_not_pause(shop, chat):
    chat.agent.hear("t", "A-1 2000")
    chat.agent.hear("t", "A-1 3000")

    assert (len(chat.said), chat.is_paused(), shop.paid()) == (2, False, [2000, 3000])


@pytest.mark.parametrize(
    ("decision", "last", "paid"), [("approve", PAID, [50_000]), ("reject", REJECTED, [])]
)
def test_only_a_genuine_callback_resumes_it_and_only_once(shop, chat, decision, last, paid):
    chat.agent.hear("t", "A-1 50000")
    chat.agent.wake("t")
    chat.agent.hear("t", "Hi")
    chat.restart()
    getattr(shop, decision)(the_request(shop))

    assert (chat.deliver(tamper=b" "), chat.is_paused()) == (400, True)
    assert [chat.deliver(), chat.deliver()] == [204, 204]

    assert (chat.said, chat.is_paused(), shop.paid()) == ([HELD, "Hello.", last], False, paid)


def test_a_callback_that_beats_the_pause_is_not_lost(shop, chat):
    early = threading.Thread(target=chat.deliver)

    def decide_once_it_was_read_as_held(response):
        if "/refunds/ref_" in response.url.path and not chat.woken.is_set():
            shop.approve(the_request(shop))
            early.start()
            assert chat.woken.wait(30)
            early.join(0.5)
            assert early.is_alive(), "the callback must wait until the pause is saved"

    chat.http.event_hooks["response"].append(decide_once_it_was_read_as_held)
    chat.agent.hear("t", "A-1 50000")
    early.join()

    assert (chat.said, chat.is_paused(), shop.paid()) == ([HELD, PAID], False, [50_000])


def test_a_failed_resume_is_finished_by_the_next_delivery(shop, chat):
    chat.agent.hear("t", "A-1 50000")
    shop.approve(the_request(shop))
    chat.model.before_saying = lambda _: 1 / 0
    with pytest.raises(httpx.TransportError):
        chat.deliver()
    chat.model.before_saying = lambda _: None

    assert (chat.deliver(), chat.said, shop.paid()) == (204, [HELD, PAID], [50_000])


def test_a_node_that_is_run_again_gets_the_same_refund(shop, chat):
    def lose_the_answer(response):
        if response.url.path.endswith("/refunds"):
            raise httpx.ReadError("reset")

    chat.http.event_hooks["response"].append(lose_the_answer)
    with pytest.raises(OutcomeUnknown):
        chat.agent.hear("t", "A-1 2000")
    chat.http.event_hooks["response"].clear()
    chat.agent.wake("t")

    assert (chat.said, shop.paid()) == (["Your refund of 20.00 USD has been issued."], [2000])
    assert len(shop.sql("SELECT * FROM idempotency_keys")) == 1


def test_an_unknown_outcome_is_followed_until_it_is_known(shop, chat):
    shop.stripe.inject(CommitThenError(504))

    chat.agent.hear("t", "A-1 2000")

    assert "We are checking" in chat.said[0]
    assert (chat.said[1:], shop.paid()) == (["Your refund of 20.00 USD has been issued."], [2000])


def test_another_conversations_hold_is_not_waited_for(shop, chat):
    for thread_id in ("t", "other"):
        chat.agent.hear(thread_id, "A-1 50000")

    assert (chat.said, chat.is_paused("t"), chat.is_paused("other")) == ([HELD, HELD], True, False)
