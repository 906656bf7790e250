"""Everyone who acts in a run. Each public method of theirs is one thing that they do."""

from tests.system.simulation.people.agents import Agents
from tests.system.simulation.people.application import Application
from tests.system.simulation.people.approvers import Approvers
from tests.system.simulation.people.courier import Courier
from tests.system.simulation.people.operators import Operators
from tests.system.simulation.people.processors import Processors
from tests.system.simulation.people.shopkeeper import Shopkeeper
from tests.system.simulation.people.strangers import Strangers
from tests.system.simulation.people.support import Support
from tests.system.simulation.people.till import Till
from tests.system.simulation.people.warehouse import Warehouse


class People:
    def __init__(self, fleet):
        self.warehouse = Warehouse(fleet)
        self.processors = Processors(fleet)
        self.approvers = Approvers(fleet, self.processors)
        self.till = Till(fleet)
        self.application = Application(fleet)
        self.agents = Agents(fleet, self.application, self.approvers, self.warehouse, self.till)
        self.support = Support(
            fleet, self.application, self.agents, self.approvers, self.processors
        )
        self.strangers = Strangers(fleet, self.application)
        self.shopkeeper = Shopkeeper(fleet)
        self.courier = Courier(fleet)
        self.operators = Operators(fleet, self.courier)

    def actions(self, features, caps):
        """What they do in a run with these features and caps, and how often."""
        agents, operators, processors = self.agents, self.operators, self.processors
        actions = {
            agents.ask: 12,
            agents.rush: 3,
            agents.repeat: 12,
            agents.vary: 8,
            agents.poll: 2,
            agents.cancel: 2,
            self.approvers.decide: 10,
            self.approvers.override: 5,
            operators.resolve: 3,
            operators.freeze: 1.5,
            operators.reconcile: 0.5,
            processors.conclude: 6,
            processors.post_webhooks: 5,
            processors.refund_by_hand: 4,
            processors.dispute: 0.5,
        }
        if features.store_credit:
            actions |= {agents.convert: 7, self.till.redeem: 10, self.till.revoke: 3}
        if features.returns:
            actions |= {agents.open_return: 12, agents.ask_for_return: 12, self.warehouse.work: 6}
        if features.invoices:
            actions |= {processors.write_credit_note: 5}
        if caps.hourly or caps.rolling or caps.all_agents_rolling:
            actions |= {agents.fill_caps: 25}
        if features.shop:
            shop = self.shopkeeper
            actions |= {agents.claim_again: 14, agents.race_for_lines: 5, shop.break_down: 5}
            actions |= {shop.change_status: 2, shop.refund_line: 3, shop.follow_gateway: 2}
            actions |= {self.approvers.decide: 22}
        if features.scoped_keys:
            actions |= {self.strangers.repeat: 14, self.strangers.pry: 14}
            actions |= {self.application.end_key: 3}
        if features.clock_jumps:
            actions |= {operators.upset_clock: 9}
        if "paypal" in features.processors:
            actions |= {processors.lose_paypal_orders: 2}
        if "adyen" in features.processors:
            actions |= {self.courier.deliver: 10, self.courier.replay: 5, self.courier.forge: 3}
            actions |= {operators.import_report: 2}
        if features.actions:
            support = self.support
            actions = {action: weight / 4 for action, weight in actions.items()}
            actions |= {support.act: 30, support.race: 12, support.repeat: 10, support.refund: 6}
            actions |= {support.meddle: 6, self.approvers.decide: 10, operators.resolve: 3}
            actions |= {
                support.forgive_twice: 5,
                support.undo: 6,
                support.trespass: 5 * features.scoped_keys,
            }
        return actions
