"""The self-test on Adyen, which tells how things went only by webhook and in reports.

Neither can reach a gateway on loopback. So only Adyen's answers to calls are checked, and the till
signs the webhook that tells the gateway of each test payment.
"""
