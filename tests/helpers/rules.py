ONE_A_MONTH = {
    "id": "one-a-month",
    "when": "customer.refunds_this_month_utc >= 1",
    "action": "deny",
    "message": "One refund a month.",
}
