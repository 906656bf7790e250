from itertools import combinations_with_replacement

from gateway.domain.kinds import Kind
from gateway.domain.states import State, overall
from gateway.ledger.queries import listing
from tests.helpers.api import data

OF_A_LEG = (State.SUCCEEDED, State.PENDING, State.SENDING, State.UNKNOWN, State.FAILED)


def test_a_split_is_listed_under_the_state_that_it_shows(deployment, api):
    legs = [{"transactionId": deployment.stripe.add_charge(500)["id"], "amount": 5} for _ in "ab"]
    data(api.post("/refunds/split", splits=legs), 201)
    deployment.stop()  # So that no worker acts on the states that are made up here.

    for states in combinations_with_replacement((*OF_A_LEG, State.CANCELLED, State.DENIED), 2):
        for leg, state in enumerate(states):
            due = 1 if state is State.SENDING else None
            change = "UPDATE movements SET state = ?, check_at = ? WHERE leg = ?"
            deployment.sql(change, str(state), due, leg)
        with deployment.store.snapshot() as ledger:
            queries = {
                state: listing.requests(listing.Page(5), kinds=[Kind.REFUND], states=[state])
                for state in State
            }
            under = [state for state, q in queries.items() if list(ledger.rows(q.sql, q.params))]
        assert under == [overall(states)], states
