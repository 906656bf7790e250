// Generated from the gateway's OpenAPI document by scripts/reference. Do not edit.

export const routes = {
    create_refund: {"method":"POST","path":"/v1/refunds","effect":"pays","idempotencyKey":"optional"},
    list_refunds: {"method":"GET","path":"/v1/refunds","effect":"reads"},
    create_split_refund: {"method":"POST","path":"/v1/refunds/split","effect":"pays","idempotencyKey":"optional"},
    preview_refund: {"method":"POST","path":"/v1/refunds/preview","effect":"reads"},
    get_refund: {"method":"GET","path":"/v1/refunds/{refundId}","effect":"reads"},
    cancel_refund: {"method":"POST","path":"/v1/refunds/{refundId}/cancel","effect":"pays"},
    forecast_override: {"method":"GET","path":"/v1/refunds/{refundId}/override/forecast","effect":"reads"},
    override_denial: {"method":"POST","path":"/v1/refunds/{refundId}/override","effect":"pays"},
    cancel_payment: {"method":"POST","path":"/v1/actions/cancel-payment","effect":"pays","idempotencyKey":"optional"},
    cancel_subscription: {"method":"POST","path":"/v1/actions/cancel-subscription","effect":"pays","idempotencyKey":"optional"},
    pause_subscription: {"method":"POST","path":"/v1/actions/pause-subscription","effect":"pays","idempotencyKey":"optional"},
    discount: {"method":"POST","path":"/v1/actions/discount","effect":"pays","idempotencyKey":"optional"},
    void_invoice: {"method":"POST","path":"/v1/actions/void-invoice","effect":"pays","idempotencyKey":"optional"},
    accept_dispute: {"method":"POST","path":"/v1/actions/accept-dispute","effect":"pays","idempotencyKey":"optional"},
    preview_action: {"method":"POST","path":"/v1/actions/preview","effect":"reads"},
    get_action: {"method":"GET","path":"/v1/actions/{actionId}","effect":"reads"},
    withdraw_action: {"method":"POST","path":"/v1/actions/{actionId}/withdraw","effect":"pays"},
    find_subscriptions: {"method":"GET","path":"/v1/subscriptions","effect":"reads"},
    find_invoices: {"method":"GET","path":"/v1/invoices","effect":"reads"},
    find_disputes: {"method":"GET","path":"/v1/payments/{transactionId}/disputes","effect":"reads"},
    find_payments: {"method":"GET","path":"/v1/payments","effect":"reads"},
    get_payment: {"method":"GET","path":"/v1/payments/{transactionId}","effect":"reads"},
    get_orders: {"method":"GET","path":"/v1/orders","effect":"reads"},
    check_eligibility: {"method":"POST","path":"/v1/eligibility/check","effect":"reads"},
    get_policy: {"method":"GET","path":"/v1/policies/{policyId}","effect":"reads"},
    get_dispute_risk: {"method":"POST","path":"/v1/disputes/risk","effect":"reads"},
    flag_payment: {"method":"POST","path":"/v1/disputes/flag","effect":"writes"},
    list_flags: {"method":"GET","path":"/v1/disputes/flags","effect":"reads"},
    remove_flag: {"method":"DELETE","path":"/v1/disputes/flags/{transactionId}","effect":"writes"},
    list_approvals: {"method":"GET","path":"/v1/approvals","effect":"reads"},
    list_pending_approvals: {"method":"GET","path":"/v1/approvals/pending","effect":"reads"},
    get_approval: {"method":"GET","path":"/v1/approvals/{approvalId}","effect":"reads"},
    forecast_approval: {"method":"GET","path":"/v1/approvals/{approvalId}/forecast","effect":"reads"},
    approve: {"method":"POST","path":"/v1/approvals/{approvalId}/approve","effect":"pays"},
    reject: {"method":"POST","path":"/v1/approvals/{approvalId}/reject","effect":"writes"},
    escalate: {"method":"POST","path":"/v1/approvals/{approvalId}/escalate","effect":"writes"},
    decide: {"method":"POST","path":"/v1/approvals/{approvalId}/decide","effect":"pays"},
    create_return: {"method":"POST","path":"/v1/returns","effect":"writes","idempotencyKey":"optional"},
    list_returns: {"method":"GET","path":"/v1/returns","effect":"reads"},
    get_return: {"method":"GET","path":"/v1/returns/{returnId}","effect":"reads"},
    update_return: {"method":"POST","path":"/v1/returns/{returnId}","effect":"pays"},
    track_return: {"method":"GET","path":"/v1/returns/{returnId}/shipment","effect":"reads"},
    cancel_return: {"method":"POST","path":"/v1/returns/{returnId}/cancel","effect":"writes"},
    inspect_return: {"method":"POST","path":"/v1/returns/{returnId}/inspect","effect":"pays"},
    issue_store_credit: {"method":"POST","path":"/v1/store-credit","effect":"pays","idempotencyKey":"optional"},
    list_store_credits: {"method":"GET","path":"/v1/store-credit","effect":"reads"},
    get_store_credit: {"method":"GET","path":"/v1/store-credit/{creditId}","effect":"reads"},
    list_redemptions: {"method":"GET","path":"/v1/store-credit/{creditId}/redemptions","effect":"reads"},
    redeem_store_credit: {"method":"POST","path":"/v1/store-credit/{creditId}/redeem","effect":"pays","idempotencyKey":"required"},
    revoke_store_credit: {"method":"POST","path":"/v1/store-credit/{creditId}/revoke","effect":"writes"},
    release_store_credit: {"method":"POST","path":"/v1/store-credit/{creditId}/release","effect":"writes"},
    create_scoped_key: {"method":"POST","path":"/v1/scoped-keys","effect":"writes"},
    list_scoped_key_attempts: {"method":"GET","path":"/v1/scoped-keys/attempts","effect":"reads"},
    end_scoped_key: {"method":"DELETE","path":"/v1/scoped-keys/{id}","effect":"writes"},
    create_webhook: {"method":"POST","path":"/v1/webhooks","effect":"writes"},
    list_webhooks: {"method":"GET","path":"/v1/webhooks","effect":"reads"},
    delete_webhook: {"method":"DELETE","path":"/v1/webhooks/{webhookId}","effect":"writes"},
} as const;

export const errorCodes = {
    VALIDATION_ERROR: "validation_error",
    AMOUNT_TOO_LARGE: "amount_too_large",
    CHARGE_NOT_REFUNDABLE: "charge_not_refundable",
    NOT_SUPPORTED: "not_supported",
    PAYMENT_AMBIGUOUS: "payment_ambiguous",
    PROCESSOR_AMBIGUOUS: "processor_ambiguous",
    INVALID_API_KEY: "invalid_api_key",
    ACCOUNT_NOT_ALLOWED: "account_not_allowed",
    ACTION_DENIED: "action_denied",
    ACTION_NOT_ALLOWED: "action_not_allowed",
    AGENT_FROZEN: "agent_frozen",
    INSUFFICIENT_SCOPE: "insufficient_scope",
    ORIGIN_NOT_ALLOWED: "origin_not_allowed",
    REFUND_DENIED: "refund_denied",
    ROLE_NOT_ALLOWED: "role_not_allowed",
    SCOPED_KEY_REQUIRED: "scoped_key_required",
    NOT_FOUND: "not_found",
    METHOD_NOT_ALLOWED: "method_not_allowed",
    ACTION_IN_PROGRESS: "action_in_progress",
    ACTION_NOT_POSSIBLE: "action_not_possible",
    ALREADY_DECIDED: "already_decided",
    APPROVAL_BLOCKED: "approval_blocked",
    CONFLICT: "conflict",
    CREDIT_EXPIRED: "credit_expired",
    CREDIT_FROZEN: "credit_frozen",
    CREDIT_FULLY_REDEEMED: "credit_fully_redeemed",
    CREDIT_REVOKED: "credit_revoked",
    DUPLICATE_REFUND: "duplicate_refund",
    IDEMPOTENCY_CONFLICT: "idempotency_conflict",
    INSUFFICIENT_CREDIT: "insufficient_credit",
    INVALID_TRANSITION: "invalid_transition",
    NOT_OVERRIDABLE: "not_overridable",
    NOTHING_TO_REFUND: "nothing_to_refund",
    REFUND_ALREADY_PROCESSED: "refund_already_processed",
    REFUND_NOT_CANCELLABLE: "refund_not_cancellable",
    REFUND_PARTIALLY_PAID: "refund_partially_paid",
    RETURN_ALREADY_OPEN: "return_already_open",
    RETURN_ALREADY_USED: "return_already_used",
    RETURN_NOT_CANCELLABLE: "return_not_cancellable",
    RETURN_REJECTED: "return_rejected",
    TOO_MANY_ENDPOINTS: "too_many_endpoints",
    REQUEST_TOO_LARGE: "request_too_large",
    ACTION_FAILED: "action_failed",
    REFUND_FAILED: "refund_failed",
    RATE_LIMITED: "rate_limited",
    INTERNAL_ERROR: "internal_error",
    GATEWAY_UNAVAILABLE: "gateway_unavailable",
    OUTCOME_UNKNOWN: "outcome_unknown",
} as const;

export interface paths {
    "/v1/refunds": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List refunds, newest first. An agent sees only its own. A short page is the last.
         * @description Keys: agent, approver, operator.
         */
        get: operations["list_refunds"];
        put?: never;
        /**
         * Refund a payment.
         * @description The merchant's rules decide whether it is paid now, held for a person, or denied. Read
         *     `moneyMoved` and `message` in the answer: a held refund (status `pending`) has not been paid.
         *     A repeat is not paid twice within the merchant's duplicate window, normally a day. Later it is a
         *     new refund, unless it has the same idempotency key.
         *
         *     Keys: agent.
         */
        post: operations["create_refund"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/refunds/split": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Refund an order that was paid with several payments.
         * @description It is judged and approved on the total, and `splits` in the answer says how each leg went. If
         *     some fail, repeat the call with a new idempotency key or none: paid legs are not sent again.
         *
         *     Keys: agent.
         */
        post: operations["create_split_refund"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/refunds/preview": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * See whether a refund would be paid, held or denied, and how much budget is left.
         * @description It reserves nothing and moves no money, so the real call may be answered differently.
         *
         *     Keys: agent.
         */
        post: operations["preview_refund"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/refunds/{refundId}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * See how a refund stands now, such as whether a held one has been approved and paid.
         * @description Keys: agent, approver, operator.
         */
        get: operations["get_refund"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/refunds/{refundId}/cancel": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Withdraw a held refund, or cancel one that its processor has not yet paid, if it allows.
         * @description Keys: agent, operator.
         */
        post: operations["cancel_refund"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/refunds/{refundId}/override/forecast": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * See what your override of a denial would do now. It decides nothing.
         * @description Keys: approver.
         */
        get: operations["forecast_override"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/refunds/{refundId}/override": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Override a rule's denial. This makes a new request, and gives it your approval.
         * @description Keys: approver.
         */
        post: operations["override_denial"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/actions/cancel-payment": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Cancel a payment that has not been captured.
         * @description It cannot be undone. A payment whose `status` is `uncaptured` needs this in place of a refund, and one that is `paid` can only be refunded. The merchant's rules may hold or deny it: read `carriedOut` and `message`. A held action (status `pending`) has not been done. Repeating the call at once is safe.
         *
         *     Keys: agent.
         */
        post: operations["cancel_payment"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/actions/cancel-subscription": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Cancel a subscription now or later, or undo that.
         * @description `now` needs `unusedTime`, which the gateway prices: never refund that time separately. `date` needs `cancelAt`, and `unusedTime` of credit or none. Credit is not a refund. The merchant's rules may hold or deny it: read `carriedOut` and `message`. A held action (status `pending`) has not been done. Repeating the call at once is safe.
         *
         *     Keys: agent.
         */
        post: operations["cancel_subscription"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/actions/pause-subscription": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Pause or resume a subscription, or only its payments.
         * @description `pause_collection` needs `invoices`. `pause` needs `unusedTime` of credit or none. `resume` charges the customer. Only `pause_collection` can end by itself, at `resumesAt`: any other pause has to wait for a person. The merchant's rules may hold or deny it: read `carriedOut` and `message`. A held action (status `pending`) has not been done. Repeating the call at once is safe.
         *
         *     Keys: agent.
         */
        post: operations["pause_subscription"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/actions/discount": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Add a coupon or a promotion code to a subscription.
         * @description It keeps the discounts that it has. The merchant's rules may hold or deny it: read `carriedOut` and `message`. A held action (status `pending`) has not been done. Repeating the call at once is safe.
         *
         *     Keys: agent.
         */
        post: operations["discount"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/actions/void-invoice": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Void an unpaid invoice, or write it off.
         * @description A paid invoice can only be refunded. The merchant's rules may hold or deny it: read `carriedOut` and `message`. A held action (status `pending`) has not been done. Repeating the call at once is safe.
         *
         *     Keys: agent.
         */
        post: operations["void_invoice"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/actions/accept-dispute": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Concede a dispute.
         * @description It cannot be undone. Do not refund the disputed amount as well. The merchant's rules may hold or deny it: read `carriedOut` and `message`. A held action (status `pending`) has not been done. Repeating the call at once is safe.
         *
         *     Keys: agent.
         */
        post: operations["accept_dispute"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/actions/preview": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * See what an action would do and be worth, and whether it would be held or denied.
         * @description Give `kind` and that action's own arguments. Nothing is changed or reserved.
         *
         *     Keys: agent.
         */
        post: operations["preview_action"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/actions/{actionId}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * See how an action stands now, such as whether a held one has been approved and done.
         * @description Keys: agent, approver, operator.
         */
        get: operations["get_action"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/actions/{actionId}/withdraw": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Withdraw a held action. It does not undo one that has been carried out.
         * @description Keys: agent, operator.
         */
        post: operations["withdraw_action"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/subscriptions": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Find a customer's subscriptions, newest first, with those that have ended.
         * @description Give `email` or `customer`; a key for one customer needs neither.
         *
         *     Keys: agent, operator.
         */
        get: operations["find_subscriptions"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/invoices": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Find a customer's invoices, newest first, with what is owed on each and what paid it.
         * @description Give `email` or `customer`; a key for one customer needs neither.
         *
         *     Keys: agent, operator.
         */
        get: operations["find_invoices"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/payments/{transactionId}/disputes": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Find a payment's disputes, newest first.
         * @description Keys: agent, operator.
         */
        get: operations["find_disputes"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/payments": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Find payments by one of email, customer, invoice or order reference, newest first.
         * @description Each comes with its `transactionId`, and how much of it can still be refunded. If the
         *     answer has `incomplete`, there may be others: it says what to ask the customer for.
         *
         *     Keys: agent, operator.
         */
        get: operations["find_payments"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/payments/{transactionId}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * See a payment, and how much of it can still be refunded.
         * @description Keys: agent, approver, operator.
         */
        get: operations["get_payment"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/orders": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * See a customer's orders, with what is left to claim on each line.
         * @description Search one way; a key for one customer needs no argument. To refund lines, name them in `items`
         *     with no amount, on one of `payments`.
         *
         *     Keys: agent, operator.
         */
        get: operations["get_orders"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/eligibility/check": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * See whether a payment can be refunded: its return window, fees, limits and the verdict.
         * @description It moves no money. With no amount, it checks the most that the return terms allow.
         *
         *     Keys: agent.
         */
        post: operations["check_eligibility"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/policies/{policyId}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * See an agent's return terms, rules and caps. An agent can see only its own.
         * @description Keys: agent, approver, operator.
         */
        get: operations["get_policy"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/disputes/risk": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Score a refund on this payment from 0 to 100 for risk, with the signals behind the score.
         * @description It is a heuristic for your own use, and moves no money. Do not tell it to the customer.
         *
         *     Keys: agent.
         */
        post: operations["get_dispute_risk"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/disputes/flag": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Flag a payment as suspicious, which raises the risk score of its customer's refunds.
         * @description Keys: agent, approver, operator.
         */
        post: operations["flag_payment"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/disputes/flags": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List the flags, newest first. A short page is the last.
         * @description Keys: approver, operator.
         */
        get: operations["list_flags"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/disputes/flags/{transactionId}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /**
         * Remove the flag from a payment. Any on its customer's other payments stay.
         * @description Keys: operator.
         */
        delete: operations["remove_flag"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List approvals, newest first. An agent sees only those of its own requests.
         * @description Keys: agent, approver, operator.
         */
        get: operations["list_approvals"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals/pending": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List the requests that are waiting for a person, newest first.
         * @description Keys: agent, approver, operator.
         */
        get: operations["list_pending_approvals"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals/{approvalId}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * See an approval, with its refund and the payments that it was judged on.
         * @description Keys: agent, approver, operator.
         */
        get: operations["get_approval"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals/{approvalId}/forecast": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * See what your approval of a held request would do now. It decides nothing.
         * @description Keys: approver.
         */
        get: operations["forecast_approval"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals/{approvalId}/approve": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Approve a held request. It is judged again on fresh facts, and then sent.
         * @description Keys: approver.
         */
        post: operations["approve"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals/{approvalId}/reject": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Reject a held request.
         * @description Keys: approver.
         */
        post: operations["reject"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals/{approvalId}/escalate": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Bring in the approver to whom you escalate.
         * @description Keys: approver.
         */
        post: operations["escalate"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/approvals/{approvalId}/decide": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Approve, reject or escalate a held request.
         * @description An approved one is judged again on fresh facts, and then sent: read `moneyMoved`.
         *
         *     Keys: approver.
         */
        post: operations["decide"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/returns": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List returns, newest first. An agent sees only its own. A short page is the last.
         * @description Keys: agent, approver, operator.
         */
        get: operations["list_returns"];
        put?: never;
        /**
         * Open a return for a refund or a payment, and get its RMA number.
         * @description It moves no money. To refund once the goods pass inspection, ask for a refund with `returnId`.
         *
         *     Keys: agent, operator.
         */
        post: operations["create_return"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/returns/{returnId}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * See a return.
         * @description Keys: agent, approver, operator.
         */
        get: operations["get_return"];
        put?: never;
        /**
         * Move a return to one of its `nextStatuses`, record its shipment, or both.
         * @description `completed` sends the refund that was waiting for it, after judging it again.
         *
         *     Keys: operator.
         */
        post: operations["update_return"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/returns/{returnId}/shipment": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * See where a return is: its status, its shipment and each step so far.
         * @description Keys: agent, approver, operator.
         */
        get: operations["track_return"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/returns/{returnId}/cancel": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Cancel a return that has not been sent, and any refund that is waiting for it.
         * @description Keys: agent, operator.
         */
        post: operations["cancel_return"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/returns/{returnId}/inspect": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Record an inspection.
         * @description A pass sends the refund that was waiting, after judging it again. A failure cancels it.
         *
         *     Keys: operator.
         */
        post: operations["inspect_return"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/store-credit": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List issued store credit, newest first. An agent sees only what it issued.
         * @description Keys: agent, approver, operator.
         */
        get: operations["list_store_credits"];
        put?: never;
        /**
         * Give a customer store credit instead of cash.
         * @description It is judged and capped as a refund is. Status `pending` means that it is held, and has not
         *     been issued: check on it as on a refund, by its `requestId`. A repeat is not issued twice
         *     within the merchant's duplicate window, normally a day.
         *
         *     Keys: agent.
         */
        post: operations["issue_store_credit"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/store-credit/{creditId}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * See a store credit and what is left of it, or how the request for one stands.
         * @description Keys: agent, approver, operator.
         */
        get: operations["get_store_credit"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/store-credit/{creditId}/redemptions": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List what a store credit has been spent on, oldest first.
         * @description Keys: agent, approver, operator.
         */
        get: operations["list_redemptions"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/store-credit/{creditId}/redeem": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Spend store credit: all of `amount`, or nothing.
         * @description Keys: operator.
         */
        post: operations["redeem_store_credit"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/store-credit/{creditId}/revoke": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Take back what is left of a store credit.
         * @description Keys: operator.
         */
        post: operations["revoke_store_credit"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/store-credit/{creditId}/release": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Let a frozen store credit be spent again.
         * @description Keys: operator.
         */
        post: operations["release_store_credit"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/scoped-keys": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Make a key that works wherever yours does, and reaches only one customer.
         * @description Keys: agent.
         */
        post: operations["create_scoped_key"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/scoped-keys/attempts": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List the times that a scoped key named what is another customer's, newest first.
         * @description Keys: operator.
         */
        get: operations["list_scoped_key_attempts"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/scoped-keys/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /**
         * End a scoped key. What it has asked for, such as a held refund, stands.
         * @description Keys: agent.
         */
        delete: operations["end_scoped_key"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/webhooks": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List the endpoints that were added through the API, without those in the config file.
         * @description Keys: operator.
         */
        get: operations["list_webhooks"];
        put?: never;
        /**
         * Have signed events posted to a URL.
         * @description Keys: operator.
         */
        post: operations["create_webhook"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/webhooks/{webhookId}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /**
         * Remove an endpoint, and drop what has not reached it yet.
         * @description Keys: operator.
         */
        delete: operations["delete_webhook"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
}
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        /** @description A request for an action, in whatever state. `amount` is its value, which may be 0. */
        Action: {
            id: string;
            /**
             * @description A gateway serves one merchant.
             * @default default
             */
            organizationId: string;
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            /** @description If false, `amount` is only what is certain of its value. */
            hasBound: boolean;
            /** @description All that it does, if it is carried out. */
            effects: string[];
            kind: components["schemas"]["ActionKind"];
            verb: components["schemas"]["Verb"];
            /** @description The processor's id for what it acts on. */
            target: string;
            /**
             * @description `pending` is held, and not carried out.
             * @enum {string}
             */
            status: "pending" | "processing" | "completed" | "failed" | "cancelled" | "partially_paid";
            state: components["schemas"]["State"];
            /** @description Why it has not been completed. Null if it has. */
            code: ("approval_pending" | "action_denied" | "action_failed" | "outcome_unknown") | null;
            /** @description Null while that is not known. */
            carriedOut: boolean | null;
            /**
             * @description Whether value was given. It is cash only with the verb cancel_and_refund.
             * @enum {string}
             */
            moneyMoved: "yes" | "no" | "unknown";
            /** @description How it stands, and what to do next. */
            message: string;
            /** @description A sentence fit to tell the customer. */
            customerMessage: string;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            /** @description The payment that it bears on, if any. */
            transactionId: string | null;
            /** @description The processor's id for its refund, if any. */
            externalRefundId: string | null;
            pendingReason: components["schemas"]["PendingReason"] | null;
            processor: string;
            account: string | null;
            reason: string | null;
            metadata: {
                [key: string]: string;
            };
            agent: string | null;
            verdict: components["schemas"]["Verdict"] | "unknown";
            rules: components["schemas"]["Rule"][];
            approvalId: string | null;
            approvalExpiresAt: string | null;
            overrides: string | null;
            /** @description The request that overrode this one's denial. */
            overriddenBy: string | null;
            /** Format: date-time */
            createdAt: string;
            /** Format: date-time */
            updatedAt: string;
        };
        /**
         * ActionKind
         * @description What `agents.NAME.actions` grants.
         * @enum {string}
         */
        ActionKind: "cancel_payment" | "cancel_subscription" | "pause_subscription" | "discount" | "void_invoice" | "accept_dispute";
        /** @description A person's decision on a held request. `amount` is what approving it would give. */
        Approval: {
            id: string;
            /**
             * @description A gateway serves one merchant.
             * @default default
             */
            organizationId: string;
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            refundId: string;
            /** @enum {string} */
            status: "pending" | "escalated" | "approved" | "rejected" | "expired" | "cancelled";
            /** @enum {string} */
            moneyMoved: "yes" | "no" | "unknown";
            message: string;
            /**
             * @description The nearest of RefundKit's. `refund.rules` has them all.
             * @enum {string}
             */
            trigger: "amount_threshold" | "risk_score" | "category_rule" | "customer_limit" | "manual";
            riskScore: number | null;
            /** @description Names these facts. Send it back when approving. */
            seen: number;
            canBeReduced: boolean;
            /** @description The approvers who have been asked. */
            asked: string[];
            approvedBy: string[];
            decidedBy: string | null;
            decidedAt: string | null;
            /** @description The note of whoever decided. */
            reason: string | null;
            /** Format: date-time */
            expiresAt: string;
            /** Format: date-time */
            createdAt: string;
            /** Format: date-time */
            updatedAt: string;
            refund: components["schemas"]["Requested"];
            /** @description Present if it is about an action. */
            action?: components["schemas"]["Action"] | null;
            /** @description As they were when it was last judged. */
            payments: components["schemas"]["Payment"][];
            /** @description The agent's own text that the processor shows the customer with the refund. */
            shownToCustomer: {
                [key: string]: string;
            };
        };
        /** @description What a request is for, as the gateway priced it from the order. */
        Claim: {
            /** @enum {string} */
            kind: "items" | "cancellation" | "none";
            orderId: string | null;
            lines: components["schemas"]["ClaimedLine"][];
            /** @description What the request gives beyond its lines. Null if there is a `problem`. */
            unexplainedAmount: number | null;
            /** @description Why it is denied, or could not be checked. */
            problem: string | null;
            /** @description It named no amount and was denied, so the request's `amount` only stands in. */
            amountIsNominal: boolean;
        };
        ClaimedLine: {
            sku: string;
            name: string | null;
            quantity: number;
            /** @description What can be given for that quantity. */
            value: number;
            /** @description The part of the request's amount that is for it. */
            amount: number;
        };
        Error: {
            /** @enum {string} */
            code: "validation_error" | "amount_too_large" | "charge_not_refundable" | "not_supported" | "payment_ambiguous" | "processor_ambiguous" | "invalid_api_key" | "account_not_allowed" | "action_denied" | "action_not_allowed" | "agent_frozen" | "insufficient_scope" | "origin_not_allowed" | "refund_denied" | "role_not_allowed" | "scoped_key_required" | "not_found" | "method_not_allowed" | "action_in_progress" | "action_not_possible" | "already_decided" | "approval_blocked" | "conflict" | "credit_expired" | "credit_frozen" | "credit_fully_redeemed" | "credit_revoked" | "duplicate_refund" | "idempotency_conflict" | "insufficient_credit" | "invalid_transition" | "not_overridable" | "nothing_to_refund" | "refund_already_processed" | "refund_not_cancellable" | "refund_partially_paid" | "return_already_open" | "return_already_used" | "return_not_cancellable" | "return_rejected" | "too_many_endpoints" | "request_too_large" | "action_failed" | "refund_failed" | "rate_limited" | "internal_error" | "gateway_unavailable" | "outcome_unknown";
            /** @description Why, whether money moved, and what to do next. */
            message: string;
            /**
             * @description For `refund` or `action` if there is one; else, by this call.
             * @enum {string}
             */
            moneyMoved: "yes" | "no" | "unknown";
            customerMessage: string | null;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            /** @description The argument that is at fault. */
            param: string | null;
            refund: components["schemas"]["Refund"] | null;
            /** @description Present if it is about an action. */
            action?: components["schemas"]["Action"] | null;
            approval: components["schemas"]["Approval"] | null;
        };
        /**
         * Kind
         * @description The form in which value is given.
         * @enum {string}
         */
        Kind: "refund" | "store_credit" | "credit_note" | "balance_credit";
        /** @description `amount` is what was captured. The description and metadata may be a customer's words. */
        Payment: {
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            transactionId: string;
            /** @description Another id for it, such as its PaymentIntent's. */
            otherId: string | null;
            processor: string;
            account: string | null;
            /** @description Only `paid` has arrived. `uncaptured` and `failed` have nothing to refund. */
            status: components["schemas"]["PaymentStatus"];
            refundedAmount: number;
            refundableAmount: number;
            refundableText: string;
            disputed: boolean;
            /** @description Null if it is not known. */
            disputeStatus: ("none" | "inquiry" | "open" | "won" | "lost") | null;
            method: string | null;
            description: string | null;
            metadata: {
                [key: string]: string;
            };
            /** @description Null for a guest. All three are null where the processor's shoppers are not kept by name, though a search by email or customer still finds their payments. */
            customerId: string | null;
            customerName: string | null;
            customerEmail: string | null;
            /** Format: date-time */
            createdAt: string;
        };
        /**
         * PaymentStatus
         * @enum {string}
         */
        PaymentStatus: "paid" | "pending" | "uncaptured" | "failed";
        /**
         * PendingReason
         * @description What an accepted refund waits for, beyond the time that any takes. The words are Stripe's.
         * @enum {string}
         */
        PendingReason: "insufficient_funds" | "charge_pending" | "requires_action";
        /** @description A request for money, in whatever state. */
        Refund: {
            id: string;
            /**
             * @description A gateway serves one merchant.
             * @default default
             */
            organizationId: string;
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            /**
             * @description In RefundKit's words. `pending` is held and unpaid. `processing` may yet fail.
             * @enum {string}
             */
            status: "pending" | "processing" | "completed" | "failed" | "cancelled" | "partially_paid";
            /** @description The ledger's own, finer word. */
            state: components["schemas"]["State"];
            /** @enum {string} */
            moneyMoved: "yes" | "no" | "unknown";
            /** @description How it stands, and what to do next. */
            message: string;
            /** @description A sentence fit to tell the customer. */
            customerMessage: string;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            /** @description What a refund that the processor has accepted is waiting for, if anything. */
            pendingReason: components["schemas"]["PendingReason"] | null;
            kind: components["schemas"]["Kind"];
            /** @description More than `amount` if an approver reduced it. */
            askedAmount: number;
            /** @description Null for a split: see `splits`. */
            transactionId: string | null;
            processor: string | null;
            account: string | null;
            /** @description The processor's id for the refund. */
            externalRefundId: string | null;
            reason: string | null;
            metadata: {
                [key: string]: string;
            };
            /** @description Null if the gateway reads no orders. */
            claim: components["schemas"]["Claim"] | null;
            /** @enum {string} */
            initiatedBy: "api" | "mcp" | "dashboard";
            agent: string | null;
            /** @description `unknown` if the ledger lost it, and rebuilt it from the processor's copy. */
            verdict: components["schemas"]["Verdict"] | "unknown";
            rules: components["schemas"]["Rule"][];
            approvalId: string | null;
            approvalExpiresAt: string | null;
            returnId: string | null;
            storeCreditId: string | null;
            disputeRiskScore: number | null;
            /** @description The denied request that an approver overrode. */
            overrides: string | null;
            /** @description The request that overrode this one's denial. */
            overriddenBy: string | null;
            /** @description A split is one refund here, with `splits`. */
            splitFromId: null;
            /** @description Empty unless it is a split. */
            splits: components["schemas"]["RefundLeg"][];
            /** @description What the processor has paid or accepted, over all legs. */
            totalRefunded: number;
            /** @description It has paid or accepted every leg. */
            allSucceeded: boolean;
            /** Format: date-time */
            createdAt: string;
            /** Format: date-time */
            updatedAt: string;
        };
        /** @description One payment's part of a refund. */
        RefundLeg: {
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            id: string;
            transactionId: string;
            processor: string;
            /** @enum {string} */
            status: "pending" | "processing" | "completed" | "failed" | "cancelled" | "partially_paid";
            state: components["schemas"]["State"];
            /** @enum {string} */
            moneyMoved: "yes" | "no" | "unknown";
            externalRefundId: string | null;
            failure: string | null;
            /** @description The earlier request that paid this leg, which was not sent again. */
            paidEarlierBy: string | null;
        };
        /** @description What an approval is for. Of an action that is no refund, `amount` is its value. */
        Requested: {
            id: string;
            /**
             * @description A gateway serves one merchant.
             * @default default
             */
            organizationId: string;
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            /**
             * @description In RefundKit's words. `pending` is held and unpaid. `processing` may yet fail.
             * @enum {string}
             */
            status: "pending" | "processing" | "completed" | "failed" | "cancelled" | "partially_paid";
            /** @description The ledger's own, finer word. */
            state: components["schemas"]["State"];
            /** @enum {string} */
            moneyMoved: "yes" | "no" | "unknown";
            /** @description How it stands, and what to do next. */
            message: string;
            /** @description A sentence fit to tell the customer. */
            customerMessage: string;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            /** @description What a refund that the processor has accepted is waiting for, if anything. */
            pendingReason: components["schemas"]["PendingReason"] | null;
            kind: components["schemas"]["Kind"] | "action";
            /** @description More than `amount` if an approver reduced it. */
            askedAmount: number;
            /** @description Null for a split: see `splits`. */
            transactionId: string | null;
            processor: string | null;
            account: string | null;
            /** @description The processor's id for the refund. */
            externalRefundId: string | null;
            reason: string | null;
            metadata: {
                [key: string]: string;
            };
            /** @description Null if the gateway reads no orders. */
            claim: components["schemas"]["Claim"] | null;
            /** @enum {string} */
            initiatedBy: "api" | "mcp" | "dashboard";
            agent: string | null;
            /** @description `unknown` if the ledger lost it, and rebuilt it from the processor's copy. */
            verdict: components["schemas"]["Verdict"] | "unknown";
            rules: components["schemas"]["Rule"][];
            approvalId: string | null;
            approvalExpiresAt: string | null;
            returnId: string | null;
            storeCreditId: string | null;
            disputeRiskScore: number | null;
            /** @description The denied request that an approver overrode. */
            overrides: string | null;
            /** @description The request that overrode this one's denial. */
            overriddenBy: string | null;
            /** @description A split is one refund here, with `splits`. */
            splitFromId: null;
            /** @description Empty unless it is a split. */
            splits: components["schemas"]["RefundLeg"][];
            /** @description What the processor has paid or accepted, over all legs. */
            totalRefunded: number;
            /** @description It has paid or accepted every leg. */
            allSucceeded: boolean;
            /** Format: date-time */
            createdAt: string;
            /** Format: date-time */
            updatedAt: string;
        };
        /** @description A cap, built-in check or rule that bore on the verdict. */
        Rule: {
            id: string;
            action: components["schemas"]["Verdict"];
            message: string;
        };
        /**
         * State
         * @enum {string}
         */
        State: "held" | "sending" | "unknown" | "pending" | "succeeded" | "denied" | "rejected" | "expired" | "cancelled" | "failed" | "partially_paid";
        /**
         * Verb
         * @description One thing that a kind of action can do.
         * @enum {string}
         */
        Verb: "cancel_payment" | "cancel_now" | "cancel_and_refund" | "cancel_later" | "undo_cancellation" | "pause" | "resume" | "pause_collection" | "resume_collection" | "add_discount" | "set_discounts" | "void" | "mark_uncollectible" | "accept_dispute";
        /**
         * Verdict
         * @enum {string}
         */
        Verdict: "allow" | "step_up" | "deny";
        /** @description A running cap, as it stands without this refund. */
        Budget: {
            cap: string;
            limit: number;
            used: number;
            remaining: number;
            /** @description Null for a count of refunds. */
            currency: string | null;
            remainingText: string;
        };
        Preview: {
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            /**
             * @description `step_up` means that a person would have to approve.
             * @enum {string}
             */
            verdict: "allow" | "step_up" | "deny" | "repeat" | "invalid";
            /**
             * @default no
             * @constant
             */
            moneyMoved: "no";
            message: string;
            /** @description A sentence fit to tell the customer. */
            customerMessage: string;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            rules: components["schemas"]["Rule"][];
            /** @description Null if the gateway reads no orders, or for a repeat. */
            claim: components["schemas"]["Claim"] | null;
            /** @description The earlier request that would answer for it. */
            repeats: string | null;
            /** @description Empty for a scoped key. */
            budgets: components["schemas"]["Budget"][];
            payments: components["schemas"]["Payment"][];
        };
        /** @description What your approval would do now. `amount` is what it would be for. Nothing was decided. */
        Forecast: {
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            prospect: components["schemas"]["Prospect"];
            message: string;
            /** @description What has changed while it waited. */
            changes: string[];
            /** @description Who could give what would still be missing. */
            waitingFor: string[];
            /** @description Those whose earlier yes no longer counts. */
            lapsed: string[];
            /** @description Enough people may approve this amount. */
            canBeCompleted: boolean;
            seen: number;
            /** @description Send it back with `amount` and, unless you override, `seen`. It accepts `changes`, and your approval then counts only if this forecast still holds. */
            promise: string;
            /** @description False if the processor could not be read just now. */
            isFresh: boolean;
            /** @description Set if the processor failed the last attempt on this payment. */
            failedBefore: string | null;
            /** @description What is left of the payment, if you could approve only that. */
            amountInstead: number | null;
            /** @description What an override could pay, if a rule now denies it. */
            overrideAmount: number | null;
            /** @description Present for an action: all that it does. */
            effects?: string[] | null;
        };
        /**
         * Prospect
         * @description Where a yes would leave the request.
         * @enum {string}
         */
        Prospect: "sent" | "awaits_approvers" | "awaits_return" | "denied" | "blocked" | "held_again";
        /** @description `amount` is the action's value now, which may be 0. */
        ActionPreview: {
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            /** @description If false, `amount` is only what is certain of its value. */
            hasBound: boolean;
            /** @description All that it does, if it is carried out. */
            effects: string[];
            verb: components["schemas"]["Verb"];
            /**
             * @description `step_up` means that a person would have to approve.
             * @enum {string}
             */
            verdict: "allow" | "step_up" | "deny" | "repeat" | "invalid";
            /**
             * @default no
             * @constant
             */
            moneyMoved: "no";
            message: string;
            /** @description A sentence fit to tell the customer. */
            customerMessage: string;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            rules: components["schemas"]["Rule"][];
            /** @description The earlier request that would answer for it. */
            repeats: string | null;
            /** @description Empty for a scoped key. */
            budgets: components["schemas"]["Budget"][];
        };
        Plan: {
            name: string;
            quantity: number | null;
            /** @description For each period, before discounts and added tax. Null if it is not fixed. */
            amount: number | null;
            currency: string | null;
            amountText: string | null;
            /** @description Such as `month`, or `3 months`. */
            every: string;
        };
        Subscription: {
            processor: string;
            account: string | null;
            customerId: string | null;
            customerEmail: string | null;
            /** Format: date-time */
            createdAt: string;
            subscriptionId: string;
            /** @description Such as active, trialing, past_due, paused or canceled. */
            status: string;
            description: string | null;
            plans: components["schemas"]["Plan"][];
            /** Format: date-time */
            periodStart: string;
            /** Format: date-time */
            periodEnd: string;
            /** @description When it is set to end, or when it did. */
            endsAt: string | null;
            /** @description Set while collection is paused: what becomes of its invoices. */
            pausedInvoices: string | null;
            collectionResumesAt: string | null;
            /** @description Those of its discounts. */
            couponIds: string[];
            latestInvoiceId: string | null;
        };
        Invoice: {
            processor: string;
            account: string | null;
            customerId: string | null;
            customerEmail: string | null;
            /** Format: date-time */
            createdAt: string;
            invoiceId: string;
            number: string | null;
            /** @description draft, open, paid, uncollectible or void. */
            status: string;
            description: string | null;
            subscriptionId: string | null;
            currency: string;
            /** @description In ISO 4217 minor units. It is negative if it gives credit. */
            total: number;
            totalText: string;
            amountOwed: number;
            amountOwedText: string;
            /** @description The payments that paid it. */
            transactionIds: string[];
        };
        Dispute: {
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            disputeId: string;
            transactionId: string;
            processor: string;
            account: string | null;
            status: string;
            reason: string | null;
            /** @description Only then can it be accepted. */
            awaitsResponse: boolean;
            /** Format: date-time */
            createdAt: string;
        };
        /** @description Amounts are ISO 4217 minor units. Names are the shop's text. */
        Order: {
            /** @description Null if there is a `problem`. */
            id: string | null;
            /** @description Why no order can be shown for the payment. */
            problem: string | null;
            status: components["schemas"]["OrderStatus"] | null;
            deliveredAt: string | null;
            currency: string;
            lines: components["schemas"]["OrderLine"][];
            /** @description Those of its payments that were found. */
            payments: components["schemas"]["OrderPayment"][];
        };
        /** @description All of an order that has one sku. What is held or being sent is not left. */
        OrderLine: {
            sku: string;
            name: string | null;
            status: components["schemas"]["OrderStatus"] | null;
            quantity: number;
            /** @description Those that have not been paid back in full. */
            unitsLeft: number;
            /** @description For the whole line, after discounts and with tax. */
            amountPaid: number;
            amountLeft: number;
            amountLeftText: string;
        };
        OrderPayment: {
            transactionId: string;
            processor: string;
            account: string | null;
            refundableAmount: number;
            refundableText: string;
            /** Format: date-time */
            createdAt: string;
        };
        /**
         * OrderStatus
         * @enum {string}
         */
        OrderStatus: "unfulfilled" | "shipped" | "delivered" | "cancelled";
        AppliedTerms: {
            /** @description Null if there is no window. */
            returnWindowDays: number | null;
            restockingFeePercent: number;
            exchangeOnly: boolean;
            finalSale: boolean;
            daysRemaining: number | null;
        };
        CustomerHistory: {
            totalReturns30d: number;
            totalReturns90d: number;
            totalReturnValue90d: number | null;
            limitReached: boolean;
        };
        /** @description `amount` is what was checked. The verdict covers caps and rules as well as return terms. */
        Eligibility: {
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            /** @description A refund of `amount` would be paid, or held for a person. */
            eligible: boolean;
            /** @description It would be paid at once. */
            autoApproved: boolean;
            /** @enum {string} */
            verdict: "allow" | "step_up" | "deny" | "repeat" | "invalid";
            reason: string;
            /** @description A sentence fit to tell the customer. */
            customerMessage: string;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            rules: components["schemas"]["Rule"][];
            /** @description Null if the gateway reads no orders, or for a repeat. */
            claim: components["schemas"]["Claim"] | null;
            policy: components["schemas"]["AppliedTerms"];
            perItemEligibility: components["schemas"]["ItemEligibility"][];
            customerHistory: components["schemas"]["CustomerHistory"];
            /** @description What the return terms allow, before their fee. */
            maxRefundAmount: number;
            restockingFee: number;
            /** @description What they allow after it. */
            netRefundAmount: number;
            /** @description The same as `netRefundAmount`. */
            maxAmount: number;
            deadline: string | null;
            conditions: string[];
        };
        ItemEligibility: {
            sku: string;
            eligible: boolean;
            reason: string | null;
            restockingFee: number;
        };
        CategoryTerms: {
            /** @description Null if there is no window. */
            returnWindowDays: number | null;
            restockingFeePercent: number;
            exchangeOnly: boolean;
            finalSale: boolean;
            category: string;
            conditions: string[];
        };
        GlobalLimits: {
            maxReturnsPerCustomer30d: number | null;
            maxReturnValuePerCustomer90d: number | null;
            /** @description Of `maxReturnValuePerCustomer90d`. */
            currency: string | null;
            /** @description Rules decide this: see `checks`. */
            autoApproveThreshold: null;
        };
        /** @description All that one agent's refunds are held to. */
        Policy: {
            id: string;
            /** @default default */
            merchantId: string;
            name: string;
            /** @default true */
            active: boolean;
            defaultReturnWindowDays: number | null;
            defaultRestockingFeePercent: number;
            /** @description Return terms, by category. */
            rules: components["schemas"]["CategoryTerms"][];
            globalLimits: components["schemas"]["GlobalLimits"];
            /** @description The enforced rules of its packs. */
            checks: components["schemas"]["Rule"][];
            /** @description Such as daily: 2,000.00 USD. */
            caps: {
                [key: string]: string;
            };
            /** @description Changes whenever the policy does. */
            digest: string;
        };
        /**
         * Level
         * @enum {string}
         */
        Level: "low" | "medium" | "high" | "critical";
        /** @description A heuristic, for a refund of `amount`. Do not tell it to the customer. */
        Risk: {
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            transactionId: string;
            customerId: string | null;
            /** @description From 0 to 100. */
            score: number;
            /** @description The same as `score`. */
            riskScore: number;
            riskLevel: components["schemas"]["Level"];
            signals: components["schemas"]["Signal"][];
            /** @description Advice. Only the merchant's rules decide. */
            recommendation: string;
            /**
             * @description The score is of abuse, which is no reason to pay sooner.
             * @default false
             * @constant
             */
            preemptiveRefundAdvised: false;
            /** Format: date-time */
            evaluatedAt: string;
        };
        Signal: {
            type: string;
            description: string;
            /** @description What it adds to the score, from 0 to 1. */
            weight: number;
        };
        Flagged: {
            /**
             * @default true
             * @constant
             */
            flagged: true;
            transactionId: string;
        };
        /** @description It is on one payment, and counts against all of its customer's refunds. */
        Flag: {
            transactionId: string;
            /** @description Null once it is erased. */
            reason: string | null;
            flaggedBy: string;
            /** Format: date-time */
            flaggedAt: string;
        };
        Unflagged: {
            /**
             * @default false
             * @constant
             */
            flagged: false;
            transactionId: string;
        };
        /**
         * Rejection
         * @description Why a return is `rejected`.
         * @enum {string}
         */
        Rejection: "refused" | "failed_inspection" | "cancelled" | "lapsed";
        Return: {
            id: string;
            /**
             * @description A gateway serves one merchant.
             * @default default
             */
            organizationId: string;
            rmaNumber: string;
            status: components["schemas"]["ReturnStatus"];
            /** @description Why it is `rejected`. */
            rejection: components["schemas"]["Rejection"] | null;
            message: string;
            /** @description A sentence fit to tell the customer. */
            customerMessage: string;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            /** @description Where an operator can take it. */
            nextStatuses: components["schemas"]["ReturnStatus"][];
            transactionId: string;
            processor: string;
            /** @description The refund or store credit that it pays for. */
            refundId: string | null;
            items: components["schemas"]["ReturnedItem"][];
            returnMethod: components["schemas"]["ReturnMethod"];
            /** @description The same as `returnMethod`. */
            method: components["schemas"]["ReturnMethod"];
            shipment: components["schemas"]["Shipment"] | null;
            customerEmail: string | null;
            customerNotes: string | null;
            inspectionNotes: string | null;
            metadata: {
                [key: string]: string;
            };
            /**
             * Format: date-time
             * @description For the goods to be on their way.
             */
            deadline: string;
            /** Format: date-time */
            createdAt: string;
            /** Format: date-time */
            updatedAt: string;
        };
        /**
         * ReturnMethod
         * @enum {string}
         */
        ReturnMethod: "mail" | "drop_off" | "in_store" | "pickup" | "keep_item";
        /**
         * ReturnStatus
         * @description In the order in which they are reached.
         * @enum {string}
         */
        ReturnStatus: "requested" | "approved" | "label_generated" | "shipped" | "in_transit" | "delivered" | "inspecting" | "completed" | "rejected";
        ReturnedItem: {
            sku: string;
            name: string | null;
            quantity: number;
            reason: string;
            condition: string | null;
        };
        Shipment: {
            carrier: string | null;
            trackingNumber: string | null;
            labelUrl: string | null;
            shippedAt: string | null;
            receivedAt: string | null;
        };
        UpdatedReturn: {
            id: string;
            /**
             * @description A gateway serves one merchant.
             * @default default
             */
            organizationId: string;
            rmaNumber: string;
            status: components["schemas"]["ReturnStatus"];
            /** @description Why it is `rejected`. */
            rejection: components["schemas"]["Rejection"] | null;
            message: string;
            /** @description A sentence fit to tell the customer. */
            customerMessage: string;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            /** @description Where an operator can take it. */
            nextStatuses: components["schemas"]["ReturnStatus"][];
            transactionId: string;
            processor: string;
            /** @description The refund or store credit that it pays for. */
            refundId: string | null;
            items: components["schemas"]["ReturnedItem"][];
            returnMethod: components["schemas"]["ReturnMethod"];
            /** @description The same as `returnMethod`. */
            method: components["schemas"]["ReturnMethod"];
            shipment: components["schemas"]["Shipment"] | null;
            customerEmail: string | null;
            customerNotes: string | null;
            inspectionNotes: string | null;
            metadata: {
                [key: string]: string;
            };
            /**
             * Format: date-time
             * @description For the goods to be on their way.
             */
            deadline: string;
            /** Format: date-time */
            createdAt: string;
            /** Format: date-time */
            updatedAt: string;
            /** @description As it stands after this update. */
            refund: components["schemas"]["Refund"] | null;
        };
        /** @description The shipment's fields are null until there is one. */
        Tracking: {
            carrier: string | null;
            trackingNumber: string | null;
            labelUrl: string | null;
            shippedAt: string | null;
            receivedAt: string | null;
            returnId: string;
            rmaNumber: string;
            status: components["schemas"]["ReturnStatus"];
            /** @description A sentence fit to tell the customer. */
            customerMessage: string;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            events: components["schemas"]["TrackingEvent"][];
        };
        TrackingEvent: {
            status: components["schemas"]["ReturnStatus"];
            /** Format: date-time */
            at: string;
        };
        /**
         * CreditStatus
         * @enum {string}
         */
        CreditStatus: "active" | "partially_redeemed" | "fully_redeemed" | "expired" | "revoked";
        /** @description Until it is issued, its `id` is its request's, and nothing can be spent. */
        StoreCredit: {
            id: string;
            /**
             * @description A gateway serves one merchant.
             * @default default
             */
            organizationId: string;
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            status: components["schemas"]["CreditStatus"] | ("pending" | "not_issued");
            /**
             * @description Whether value was given. It is never cash.
             * @enum {string}
             */
            moneyMoved: "yes" | "no" | "unknown";
            message: string;
            /** @description A sentence fit to tell the customer. */
            customerMessage: string;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            requestId: string;
            /** @description Set while it is `pending`. */
            approvalId: string | null;
            customerId: string;
            creditType: string;
            redeemedAmount: number;
            remainingAmount: number;
            transactionId: string | null;
            refundId: string | null;
            returnId: string | null;
            metadata: {
                [key: string]: string;
            };
            /** @description Null with no orders to read, and when redeeming, revoking or releasing. */
            claim: components["schemas"]["Claim"] | null;
            expiresAt: string | null;
            /** @description While it is set, nothing can be spent, and the balance may be too high. */
            frozenAt: string | null;
            /** Format: date-time */
            createdAt: string;
            /** Format: date-time */
            updatedAt: string;
        };
        Redemption: {
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            id: string;
            creditId: string;
            reference: string | null;
            /** Format: date-time */
            redeemedAt: string;
        };
        RedeemedCredit: {
            id: string;
            /**
             * @description A gateway serves one merchant.
             * @default default
             */
            organizationId: string;
            /** @description In ISO 4217 minor units. */
            amount: number;
            /** @description An ISO 4217 code, in lower case. */
            currency: string;
            /** @description Such as 10.50 USD. */
            amountText: string;
            /** @description Such as ten US dollars and fifty cents. */
            amountInWords: string;
            status: components["schemas"]["CreditStatus"] | ("pending" | "not_issued");
            /**
             * @description Whether value was given. It is never cash.
             * @enum {string}
             */
            moneyMoved: "yes" | "no" | "unknown";
            message: string;
            /** @description A sentence fit to tell the customer. */
            customerMessage: string;
            /** @description What `customerMessage` is in, such as de. Not always what was asked for. */
            customerLanguage: string;
            requestId: string;
            /** @description Set while it is `pending`. */
            approvalId: string | null;
            customerId: string;
            creditType: string;
            redeemedAmount: number;
            remainingAmount: number;
            transactionId: string | null;
            refundId: string | null;
            returnId: string | null;
            metadata: {
                [key: string]: string;
            };
            /** @description Null with no orders to read, and when redeeming, revoking or releasing. */
            claim: components["schemas"]["Claim"] | null;
            expiresAt: string | null;
            /** @description While it is set, nothing can be spent, and the balance may be too high. */
            frozenAt: string | null;
            /** Format: date-time */
            createdAt: string;
            /** Format: date-time */
            updatedAt: string;
            redemption: components["schemas"]["Redemption"];
        };
        ScopedKey: {
            id: string;
            /** @description It is never shown again. */
            key: string;
            /** Format: date-time */
            expiresAt: string;
        };
        /** @description A scoped key named something that is not its customer's, and was told that there is none. */
        Attempt: {
            /** Format: date-time */
            at: string;
            agent: string;
            keyId: string;
            /** @description What it named, such as `charge` or `return`. */
            object: string;
            /** @description Null for a customer. */
            objectId: string | null;
            /** @description The key's id or email, until that is erased. */
            customer: string | null;
            reference: string | null;
        };
        Deleted: {
            id: string;
            /**
             * @default true
             * @constant
             */
            deleted: true;
        };
        CreatedWebhook: {
            id: string;
            /**
             * @description A gateway serves one merchant.
             * @default default
             */
            organizationId: string;
            url: string;
            events: string[];
            active: boolean;
            createdBy: string;
            /** Format: date-time */
            createdAt: string;
            /** @description It is never shown again. */
            secret: string;
        };
        Webhook: {
            id: string;
            /**
             * @description A gateway serves one merchant.
             * @default default
             */
            organizationId: string;
            url: string;
            events: string[];
            active: boolean;
            createdBy: string;
            /** Format: date-time */
            createdAt: string;
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export interface operations {
    list_refunds: {
        parameters: {
            query?: {
                limit?: number;
                offset?: number;
                q?: string;
                metadata?: {
                    [key: string]: string;
                };
                status?: "pending" | "processing" | "completed" | "failed" | "cancelled" | "partially_paid";
                state?: "held" | "sending" | "unknown" | "pending" | "succeeded" | "denied" | "rejected" | "expired" | "cancelled" | "failed" | "partially_paid";
                processor?: string;
                transactionId?: string;
                kind?: "refund" | "store_credit" | "credit_note" | "balance_credit";
                startingAfter?: string;
                language?: string;
            };
            header?: {
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Refund"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    create_refund: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @description The payment's id: ch_..., pi_..., in_..., a capture's id or a PSP reference. */
                    transactionId: string;
                    /** @description A processor's name or kind. By default, the id's shape decides. */
                    processor?: string;
                    /** @description The connected account that holds the payment. */
                    account?: string;
                    /**
                     * @description A whole number, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY.
                     *
                     *     With `[orders]`, one payment's claim needs none: the order gives its price.
                     */
                    amount?: number;
                    /**
                     * @description True refunds all that is left, in place of `amount`.
                     * @default false
                     */
                    fullRefund?: boolean;
                    /**
                     * @description If given, it must be the payment's.
                     * @example usd
                     */
                    currency?: string;
                    /** @enum {string} */
                    reason?: "agent_error" | "customer_request" | "duplicate" | "duplicate_charge" | "fraudulent" | "item_not_as_described" | "order_cancelled" | "order_change" | "other" | "price_change" | "product_defective" | "product_not_received" | "product_unsatisfactory" | "requested_by_customer" | "return_window_closing" | "sizing_issue" | "subscription_cancelled" | "wrong_product";
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /**
                     * @description What is being refunded, if you know.
                     *
                     *     With `[orders]`, these are the claim, and must be lines of the payment's order.
                     * @default []
                     */
                    items?: {
                        sku: string;
                        category?: string;
                        /** @default 1 */
                        quantity?: number;
                        /** @description For the whole line, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. */
                        amount?: number;
                    }[];
                    /** @description Nothing is sent until this return has passed inspection. */
                    returnId?: string;
                    /** @default false */
                    reverseTransfer?: boolean;
                    /** @default false */
                    refundApplicationFee?: boolean;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Refund"];
                        error: null;
                    };
                };
            };
        };
    };
    create_split_refund: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /**
                     * @description If given, it must be the payment's.
                     * @example usd
                     */
                    currency?: string;
                    /** @enum {string} */
                    reason?: "agent_error" | "customer_request" | "duplicate" | "duplicate_charge" | "fraudulent" | "item_not_as_described" | "order_cancelled" | "order_change" | "other" | "price_change" | "product_defective" | "product_not_received" | "product_unsatisfactory" | "requested_by_customer" | "return_window_closing" | "sizing_issue" | "subscription_cancelled" | "wrong_product";
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /**
                     * @description What is being refunded, if you know.
                     *
                     *     With `[orders]`, these are the claim, and must be lines of the payment's order.
                     * @default []
                     */
                    items?: {
                        sku: string;
                        category?: string;
                        /** @default 1 */
                        quantity?: number;
                        /** @description For the whole line, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. */
                        amount?: number;
                    }[];
                    /** @description Nothing is sent until this return has passed inspection. */
                    returnId?: string;
                    /** @default false */
                    reverseTransfer?: boolean;
                    /** @default false */
                    refundApplicationFee?: boolean;
                    /** @description Kept as `metadata.order_id`. */
                    orderId?: string;
                    splits: {
                        /** @description The payment's id: ch_..., pi_..., in_..., a capture's id or a PSP reference. */
                        transactionId: string;
                        /** @description A processor's name or kind. By default, the id's shape decides. */
                        processor?: string;
                        /** @description The connected account that holds the payment. */
                        account?: string;
                        /**
                         * @description A whole number, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY.
                         *
                         *     With `[orders]`, one payment's claim needs none: the order gives its price.
                         */
                        amount?: number;
                        /**
                         * @description True refunds all that is left, in place of `amount`.
                         * @default false
                         */
                        fullRefund?: boolean;
                    }[];
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Refund"];
                        error: null;
                    };
                };
            };
        };
    };
    preview_refund: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": {
                    /**
                     * @description If given, it must be the payment's.
                     * @example usd
                     */
                    currency?: string;
                    /** @enum {string} */
                    reason?: "agent_error" | "customer_request" | "duplicate" | "duplicate_charge" | "fraudulent" | "item_not_as_described" | "order_cancelled" | "order_change" | "other" | "price_change" | "product_defective" | "product_not_received" | "product_unsatisfactory" | "requested_by_customer" | "return_window_closing" | "sizing_issue" | "subscription_cancelled" | "wrong_product";
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /**
                     * @description What is being refunded, if you know.
                     *
                     *     With `[orders]`, these are the claim, and must be lines of the payment's order.
                     * @default []
                     */
                    items?: {
                        sku: string;
                        category?: string;
                        /** @default 1 */
                        quantity?: number;
                        /** @description For the whole line, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. */
                        amount?: number;
                    }[];
                    /** @description Nothing is sent until this return has passed inspection. */
                    returnId?: string;
                    /** @default false */
                    reverseTransfer?: boolean;
                    /** @default false */
                    refundApplicationFee?: boolean;
                    /** @description Kept as `metadata.order_id`. */
                    orderId?: string;
                    /** @description The payment's id. */
                    transactionId?: string;
                    /** @description A processor's name or kind. By default, the id's shape decides. */
                    processor?: string;
                    /** @description The connected account that holds the payment. */
                    account?: string;
                    /**
                     * @description A whole number, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. By default, all that is left.
                     *
                     *     With `[orders]`, one payment's claim needs none: the order gives its price.
                     */
                    amount?: number;
                    /**
                     * @description True refunds all that is left, in place of `amount`.
                     * @default false
                     */
                    fullRefund?: boolean;
                    /** @description In place of `transactionId` and `amount`. */
                    splits?: {
                        /** @description The payment's id: ch_..., pi_..., in_..., a capture's id or a PSP reference. */
                        transactionId: string;
                        /** @description A processor's name or kind. By default, the id's shape decides. */
                        processor?: string;
                        /** @description The connected account that holds the payment. */
                        account?: string;
                        /**
                         * @description A whole number, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY.
                         *
                         *     With `[orders]`, one payment's claim needs none: the order gives its price.
                         */
                        amount?: number;
                        /**
                         * @description True refunds all that is left, in place of `amount`.
                         * @default false
                         */
                        fullRefund?: boolean;
                    }[];
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Preview"];
                        error: null;
                    };
                };
            };
        };
    };
    get_refund: {
        parameters: {
            query?: {
                language?: string;
            };
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                refundId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Refund"];
                        error: null;
                    };
                };
            };
        };
    };
    cancel_refund: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                refundId: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": {
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Refund"];
                        error: null;
                    };
                };
            };
        };
    };
    forecast_override: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                refundId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Forecast"];
                        error: null;
                    };
                };
            };
        };
    };
    override_denial: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                refundId: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @description The agent sees it. */
                    reason: string;
                    /** @description That of the forecast, to pay what is left if that is less than asked. */
                    amount?: number;
                    /** @description From the forecast that you read. Your approval then accepts the changes that it told of, and counts only if it still holds. */
                    promise?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Approval"];
                        error: null;
                    };
                };
            };
        };
    };
    cancel_payment: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @enum {string} */
                    reason?: "agent_error" | "customer_request" | "duplicate" | "duplicate_charge" | "fraudulent" | "item_not_as_described" | "order_cancelled" | "order_change" | "other" | "price_change" | "product_defective" | "product_not_received" | "product_unsatisfactory" | "requested_by_customer" | "return_window_closing" | "sizing_issue" | "subscription_cancelled" | "wrong_product";
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /** @description Which Stripe account, of several. */
                    processor?: string;
                    /** @description The connected account that holds it. */
                    account?: string;
                    /** @description pi_...: `otherId`, from find_payments. */
                    paymentIntentId: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Action"];
                        error: null;
                    };
                };
            };
        };
    };
    cancel_subscription: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @enum {string} */
                    reason?: "agent_error" | "customer_request" | "duplicate" | "duplicate_charge" | "fraudulent" | "item_not_as_described" | "order_cancelled" | "order_change" | "other" | "price_change" | "product_defective" | "product_not_received" | "product_unsatisfactory" | "requested_by_customer" | "return_window_closing" | "sizing_issue" | "subscription_cancelled" | "wrong_product";
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /** @description Which Stripe account, of several. */
                    processor?: string;
                    /** @description The connected account that holds it. */
                    account?: string;
                    /** @description sub_..., from find_subscriptions. */
                    subscriptionId: string;
                    /**
                     * @description `now` cannot be undone. `undo` calls off a cancellation that is yet to come.
                     * @enum {string}
                     */
                    when: "period_end" | "date" | "now" | "undo";
                    /**
                     * @description What the customer gets for time that is paid for and will not be used.
                     * @enum {string}
                     */
                    unusedTime?: "refund" | "credit" | "none";
                    /**
                     * Format: date-time
                     * @description With `date`: an ISO 8601 time with its zone, such as 2027-03-01T00:00:00Z.
                     */
                    cancelAt?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Action"];
                        error: null;
                    };
                };
            };
        };
    };
    pause_subscription: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @enum {string} */
                    reason?: "agent_error" | "customer_request" | "duplicate" | "duplicate_charge" | "fraudulent" | "item_not_as_described" | "order_cancelled" | "order_change" | "other" | "price_change" | "product_defective" | "product_not_received" | "product_unsatisfactory" | "requested_by_customer" | "return_window_closing" | "sizing_issue" | "subscription_cancelled" | "wrong_product";
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /** @description Which Stripe account, of several. */
                    processor?: string;
                    /** @description The connected account that holds it. */
                    account?: string;
                    /** @description sub_..., from find_subscriptions. */
                    subscriptionId: string;
                    /**
                     * @description With collection paused, the service goes on. `pause` stops both.
                     * @enum {string}
                     */
                    change: "pause_collection" | "resume_collection" | "pause" | "resume";
                    /**
                     * @description With `pause_collection`: what becomes of its invoices meanwhile.
                     * @enum {string}
                     */
                    invoices?: "keep_as_draft" | "mark_uncollectible" | "void";
                    /**
                     * Format: date-time
                     * @description When `pause_collection` ends: an ISO 8601 time with its zone, such as 2027-03-01T00:00:00Z.
                     */
                    resumesAt?: string;
                    /**
                     * @description What the customer gets for time that is paid for and will not be used.
                     * @enum {string}
                     */
                    unusedTime?: "refund" | "credit" | "none";
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Action"];
                        error: null;
                    };
                };
            };
        };
    };
    discount: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @enum {string} */
                    reason?: "agent_error" | "customer_request" | "duplicate" | "duplicate_charge" | "fraudulent" | "item_not_as_described" | "order_cancelled" | "order_change" | "other" | "price_change" | "product_defective" | "product_not_received" | "product_unsatisfactory" | "requested_by_customer" | "return_window_closing" | "sizing_issue" | "subscription_cancelled" | "wrong_product";
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /** @description Which Stripe account, of several. */
                    processor?: string;
                    /** @description The connected account that holds it. */
                    account?: string;
                    /** @description sub_..., from find_subscriptions. */
                    subscriptionId: string;
                    /** @description One that the merchant has made. */
                    couponId?: string;
                    /** @description In place of `couponId`: a code as a customer types it, or its promo_ id. */
                    promotionCode?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Action"];
                        error: null;
                    };
                };
            };
        };
    };
    void_invoice: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @enum {string} */
                    reason?: "agent_error" | "customer_request" | "duplicate" | "duplicate_charge" | "fraudulent" | "item_not_as_described" | "order_cancelled" | "order_change" | "other" | "price_change" | "product_defective" | "product_not_received" | "product_unsatisfactory" | "requested_by_customer" | "return_window_closing" | "sizing_issue" | "subscription_cancelled" | "wrong_product";
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /** @description Which Stripe account, of several. */
                    processor?: string;
                    /** @description The connected account that holds it. */
                    account?: string;
                    /** @description in_..., from find_invoices. */
                    invoiceId: string;
                    /**
                     * @description `void` forgives it for good. One that is uncollectible can still be paid.
                     * @enum {string}
                     */
                    how: "mark_uncollectible" | "void";
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Action"];
                        error: null;
                    };
                };
            };
        };
    };
    accept_dispute: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @enum {string} */
                    reason?: "agent_error" | "customer_request" | "duplicate" | "duplicate_charge" | "fraudulent" | "item_not_as_described" | "order_cancelled" | "order_change" | "other" | "price_change" | "product_defective" | "product_not_received" | "product_unsatisfactory" | "requested_by_customer" | "return_window_closing" | "sizing_issue" | "subscription_cancelled" | "wrong_product";
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /** @description Which Stripe account, of several. */
                    processor?: string;
                    /** @description The connected account that holds it. */
                    account?: string;
                    /** @description From find_disputes. */
                    disputeId: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Action"];
                        error: null;
                    };
                };
            };
        };
    };
    preview_action: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @enum {string} */
                    reason?: "agent_error" | "customer_request" | "duplicate" | "duplicate_charge" | "fraudulent" | "item_not_as_described" | "order_cancelled" | "order_change" | "other" | "price_change" | "product_defective" | "product_not_received" | "product_unsatisfactory" | "requested_by_customer" | "return_window_closing" | "sizing_issue" | "subscription_cancelled" | "wrong_product";
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /** @description Which Stripe account, of several. */
                    processor?: string;
                    /** @description The connected account that holds it. */
                    account?: string;
                    /**
                     * ActionKind
                     * @description The action, by its tool's name.
                     * @enum {string}
                     */
                    kind: "cancel_payment" | "cancel_subscription" | "pause_subscription" | "discount" | "void_invoice" | "accept_dispute";
                    /** @description pi_...: `otherId`, from find_payments. */
                    paymentIntentId?: string;
                    /** @description sub_..., from find_subscriptions. */
                    subscriptionId?: string;
                    /**
                     * @description `now` cannot be undone. `undo` calls off a cancellation that is yet to come.
                     * @enum {string}
                     */
                    when?: "period_end" | "date" | "now" | "undo";
                    /**
                     * @description What the customer gets for time that is paid for and will not be used.
                     * @enum {string}
                     */
                    unusedTime?: "refund" | "credit" | "none";
                    /**
                     * Format: date-time
                     * @description With `date`: an ISO 8601 time with its zone, such as 2027-03-01T00:00:00Z.
                     */
                    cancelAt?: string;
                    /**
                     * @description With collection paused, the service goes on. `pause` stops both.
                     * @enum {string}
                     */
                    change?: "pause_collection" | "resume_collection" | "pause" | "resume";
                    /**
                     * @description With `pause_collection`: what becomes of its invoices meanwhile.
                     * @enum {string}
                     */
                    invoices?: "keep_as_draft" | "mark_uncollectible" | "void";
                    /**
                     * Format: date-time
                     * @description When `pause_collection` ends: an ISO 8601 time with its zone, such as 2027-03-01T00:00:00Z.
                     */
                    resumesAt?: string;
                    /** @description One that the merchant has made. */
                    couponId?: string;
                    /** @description In place of `couponId`: a code as a customer types it, or its promo_ id. */
                    promotionCode?: string;
                    /** @description in_..., from find_invoices. */
                    invoiceId?: string;
                    /**
                     * @description `void` forgives it for good. One that is uncollectible can still be paid.
                     * @enum {string}
                     */
                    how?: "mark_uncollectible" | "void";
                    /** @description From find_disputes. */
                    disputeId?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["ActionPreview"];
                        error: null;
                    };
                };
            };
        };
    };
    get_action: {
        parameters: {
            query?: {
                language?: string;
            };
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                actionId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Action"];
                        error: null;
                    };
                };
            };
        };
    };
    withdraw_action: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                actionId: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": {
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Action"];
                        error: null;
                    };
                };
            };
        };
    };
    find_subscriptions: {
        parameters: {
            query?: {
                email?: string;
                customer?: string;
                processor?: string;
                account?: string;
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Subscription"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    find_invoices: {
        parameters: {
            query?: {
                email?: string;
                customer?: string;
                processor?: string;
                account?: string;
                limit?: number;
                status?: "draft" | "open" | "paid" | "uncollectible" | "void";
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Invoice"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    find_disputes: {
        parameters: {
            query?: {
                processor?: string;
                account?: string;
            };
            header?: never;
            path: {
                transactionId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Dispute"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    find_payments: {
        parameters: {
            query?: {
                email?: string;
                customer?: string;
                invoice?: string;
                order?: string;
                processor?: string;
                account?: string;
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Payment"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    get_payment: {
        parameters: {
            query?: {
                processor?: string;
                account?: string;
            };
            header?: never;
            path: {
                transactionId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Payment"];
                        error: null;
                    };
                };
            };
        };
    };
    get_orders: {
        parameters: {
            query?: {
                email?: string;
                customer?: string;
                invoice?: string;
                order?: string;
                processor?: string;
                account?: string;
                limit?: number;
                transactionId?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Order"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    check_eligibility: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @description The payment's id: ch_..., pi_..., in_..., a capture's id or a PSP reference. */
                    transactionId: string;
                    /** @description A processor's name or kind. By default, the id's shape decides. */
                    processor?: string;
                    /** @description The connected account that holds the payment. */
                    account?: string;
                    /**
                     * @description A whole number, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. By default, all that is left.
                     *
                     *     With `[orders]`, one payment's claim needs none: the order gives its price.
                     */
                    amount?: number;
                    /** @description Ignored: the customer is whoever made the payment. */
                    customerId?: string;
                    /**
                     * @description What is being returned, if you know.
                     *
                     *     With `[orders]`, these are the claim, and must be lines of the payment's order.
                     * @default []
                     */
                    items?: {
                        sku: string;
                        category?: string;
                        /** @default 1 */
                        quantity?: number;
                        /** @description For the whole line, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. */
                        amount?: number;
                    }[];
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Eligibility"];
                        error: null;
                    };
                };
            };
        };
    };
    get_policy: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                policyId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Policy"];
                        error: null;
                    };
                };
            };
        };
    };
    get_dispute_risk: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @description The payment's id: ch_..., pi_..., in_..., a capture's id or a PSP reference. */
                    transactionId: string;
                    /** @description A processor's name or kind. By default, the id's shape decides. */
                    processor?: string;
                    /** @description The connected account that holds the payment. */
                    account?: string;
                    /**
                     * @description A whole number, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. By default, all that is left.
                     *
                     *     With `[orders]`, one payment's claim needs none: the order gives its price.
                     */
                    amount?: number;
                    /** @description Ignored: the customer is whoever made the payment. */
                    customerId?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Risk"];
                        error: null;
                    };
                };
            };
        };
    };
    flag_payment: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @description The payment's id: ch_..., pi_..., in_..., a capture's id or a PSP reference. */
                    transactionId: string;
                    /** @description A processor's name or kind. By default, the id's shape decides. */
                    processor?: string;
                    /** @description The connected account that holds the payment. */
                    account?: string;
                    reason: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Flagged"];
                        error: null;
                    };
                };
            };
        };
    };
    list_flags: {
        parameters: {
            query?: {
                limit?: number;
                offset?: number;
                customerId?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Flag"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    remove_flag: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                transactionId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Unflagged"];
                        error: null;
                    };
                };
            };
        };
    };
    list_approvals: {
        parameters: {
            query?: {
                limit?: number;
                offset?: number;
                status?: "pending" | "escalated" | "approved" | "rejected" | "expired" | "cancelled";
                language?: string;
            };
            header?: {
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Approval"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    list_pending_approvals: {
        parameters: {
            query?: {
                limit?: number;
                offset?: number;
                language?: string;
            };
            header?: {
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Approval"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    get_approval: {
        parameters: {
            query?: {
                language?: string;
            };
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                approvalId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Approval"];
                        error: null;
                    };
                };
            };
        };
    };
    forecast_approval: {
        parameters: {
            query?: {
                amount?: number;
            };
            header?: never;
            path: {
                approvalId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Forecast"];
                        error: null;
                    };
                };
            };
        };
    };
    approve: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                approvalId: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": {
                    /** @description The agent sees it. */
                    reason?: string;
                    /** @description To approve less than was asked, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. */
                    amount?: number;
                    /**
                     * @description The `seen` of the approval as you read it. Whatever has changed since stops the approval. By default, whatever has changed since it was first held does.
                     * @default 1
                     */
                    seen?: number;
                    /** @description From the forecast that you read. Your approval then accepts the changes that it told of, and counts only if it still holds. */
                    promise?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Approval"];
                        error: null;
                    };
                };
            };
        };
    };
    reject: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                approvalId: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": {
                    /** @description The agent sees it. */
                    reason?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Approval"];
                        error: null;
                    };
                };
            };
        };
    };
    escalate: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                approvalId: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": {
                    /** @description The agent sees it. */
                    reason?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Approval"];
                        error: null;
                    };
                };
            };
        };
    };
    decide: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                approvalId: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @description The agent sees it. */
                    reason?: string;
                    /** @description To approve less than was asked, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. */
                    amount?: number;
                    /**
                     * @description The `seen` of the approval as you read it. Whatever has changed since stops the approval. By default, whatever has changed since it was first held does.
                     * @default 1
                     */
                    seen?: number;
                    /** @description From the forecast that you read. Your approval then accepts the changes that it told of, and counts only if it still holds. */
                    promise?: string;
                    /** @enum {string} */
                    decision: "approve" | "reject" | "escalate";
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Approval"];
                        error: null;
                    };
                };
            };
        };
    };
    list_returns: {
        parameters: {
            query?: {
                limit?: number;
                offset?: number;
                q?: string;
                metadata?: {
                    [key: string]: string;
                };
                status?: "requested" | "approved" | "label_generated" | "shipped" | "in_transit" | "delivered" | "inspecting" | "completed" | "rejected";
                customerId?: string;
                language?: string;
            };
            header?: {
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Return"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    create_return: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    items: {
                        sku: string;
                        /** @default 1 */
                        quantity?: number;
                        /**
                         * ItemReason
                         * @default other
                         * @enum {string}
                         */
                        reason?: "arrived_late" | "changed_mind" | "defective" | "no_longer_needed" | "not_as_described" | "other" | "sizing_issue" | "wrong_color" | "wrong_item" | "wrong_size";
                        name?: string;
                        /**
                         * ItemCondition
                         * @enum {string}
                         */
                        condition?: "new" | "opened" | "used" | "damaged";
                    }[];
                    /** @description Its refund. One that is still held then waits for the return. */
                    refundId?: string;
                    /** @description Its payment, if it has no refund. */
                    transactionId?: string;
                    /** @description A processor's name or kind. By default, the id's shape decides. */
                    processor?: string;
                    /** @description The connected account that holds the payment. */
                    account?: string;
                    /**
                     * ReturnMethod
                     * @default mail
                     * @enum {string}
                     */
                    method?: "mail" | "drop_off" | "in_store" | "pickup" | "keep_item";
                    customerEmail?: string;
                    customerNotes?: string;
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /** @description For operators: whose return it is. */
                    agent?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Return"];
                        error: null;
                    };
                };
            };
        };
    };
    get_return: {
        parameters: {
            query?: {
                language?: string;
            };
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                returnId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Return"];
                        error: null;
                    };
                };
            };
        };
    };
    update_return: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                returnId: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": {
                    /**
                     * ReturnStatus
                     * @description In the order in which they are reached.
                     * @enum {string}
                     */
                    status?: "requested" | "approved" | "label_generated" | "shipped" | "in_transit" | "delivered" | "inspecting" | "completed" | "rejected";
                    carrier?: string;
                    trackingNumber?: string;
                    labelUrl?: string;
                    notes?: string;
                    /**
                     * Format: date-time
                     * @description By default, now.
                     */
                    occurredAt?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["UpdatedReturn"];
                        error: null;
                    };
                };
            };
        };
    };
    track_return: {
        parameters: {
            query?: {
                language?: string;
            };
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                returnId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Tracking"];
                        error: null;
                    };
                };
            };
        };
    };
    cancel_return: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                returnId: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": {
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Return"];
                        error: null;
                    };
                };
            };
        };
    };
    inspect_return: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                returnId: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    passed: boolean;
                    notes?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["UpdatedReturn"];
                        error: null;
                    };
                };
            };
        };
    };
    list_store_credits: {
        parameters: {
            query?: {
                limit?: number;
                offset?: number;
                q?: string;
                metadata?: {
                    [key: string]: string;
                };
                customerId?: string;
                status?: "active" | "partially_redeemed" | "fully_redeemed" | "expired" | "revoked";
                frozen?: boolean;
                language?: string;
            };
            header?: {
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["StoreCredit"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    issue_store_credit: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @description The id or email of whoever may spend it. */
                    customerId: string;
                    /**
                     * @description A whole number, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY.
                     *
                     *     With `[orders]`, one payment's claim needs none: the order gives its price.
                     */
                    amount?: number;
                    /**
                     * @description What it makes up for, if you know.
                     *
                     *     With `[orders]`, these are the claim, and must be lines of the payment's order.
                     * @default []
                     */
                    items?: {
                        sku: string;
                        category?: string;
                        /** @default 1 */
                        quantity?: number;
                        /** @description For the whole line, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. */
                        amount?: number;
                    }[];
                    /**
                     * CreditType
                     * @enum {string}
                     */
                    creditType: "refund_conversion" | "goodwill" | "exchange_difference" | "promotional";
                    /**
                     * @description By default the payment's, or else the merchant's own.
                     * @example usd
                     */
                    currency?: string;
                    expiresInDays?: number;
                    /** @description The payment that it makes up for. Less is then left to refund on it. */
                    transactionId?: string;
                    /** @description Ties it to that refund's payment. It does not cancel that refund. */
                    refundId?: string;
                    /** @description A return that it should wait for. */
                    returnId?: string;
                    /** @description A processor's name or kind. By default, the id's shape decides. */
                    processor?: string;
                    /** @description The connected account that holds the payment. */
                    account?: string;
                    /** @enum {string} */
                    reason?: "agent_error" | "customer_request" | "duplicate" | "duplicate_charge" | "fraudulent" | "item_not_as_described" | "order_cancelled" | "order_change" | "other" | "price_change" | "product_defective" | "product_not_received" | "product_unsatisfactory" | "requested_by_customer" | "return_window_closing" | "sizing_issue" | "subscription_cancelled" | "wrong_product";
                    /** @description Your own notes, such as a ticket's id. They come back in callbacks. */
                    metadata?: {
                        [key: string]: string;
                    };
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["StoreCredit"];
                        error: null;
                    };
                };
            };
        };
    };
    get_store_credit: {
        parameters: {
            query?: {
                language?: string;
            };
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                creditId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["StoreCredit"];
                        error: null;
                    };
                };
            };
        };
    };
    list_redemptions: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                creditId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Redemption"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    redeem_store_credit: {
        parameters: {
            query?: never;
            header?: {
                "Idempotency-Key"?: string;
                "Customer-Language"?: string;
            };
            path: {
                creditId: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** @description A whole number, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. */
                    amount: number;
                    /**
                     * @description If given, it must be the credit's.
                     * @example usd
                     */
                    currency?: string;
                    /** @description What it paid for, such as an order. */
                    reference?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["RedeemedCredit"];
                        error: null;
                    };
                };
            };
        };
    };
    revoke_store_credit: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                creditId: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": {
                    reason?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["StoreCredit"];
                        error: null;
                    };
                };
            };
        };
    };
    release_store_credit: {
        parameters: {
            query?: never;
            header?: {
                "Customer-Language"?: string;
            };
            path: {
                creditId: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": {
                    /** @description What is really left, in the currency's smallest unit: 1000 is 10.00 USD, and 5000 is 5,000 JPY. The rest is recorded as spent. */
                    unspent?: number;
                    /**
                     * @description If given, it must be the credit's.
                     * @example usd
                     */
                    currency?: string;
                    /** @description For `customerMessage`: en, de, es, fr, ja, or a tag such as de-AT. Any other is ignored. */
                    language?: string;
                };
            };
        };
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["StoreCredit"];
                        error: null;
                    };
                };
            };
        };
    };
    create_scoped_key: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": {
                    /** @description The processor's id for the customer. */
                    customer?: string;
                    /** @description Where `customer` is known. With several, give it for any id but cus_.... */
                    processor?: string;
                    /** @description In place of `customer`: an address that you know to be theirs. */
                    email?: string;
                    /** @description Such as a ticket. Approvers see it as verified. */
                    reference?: string;
                    /** @default 3600 */
                    expiresInSeconds?: number;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["ScopedKey"];
                        error: null;
                    };
                };
            };
        };
    };
    list_scoped_key_attempts: {
        parameters: {
            query?: {
                limit?: number;
                offset?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Attempt"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    end_scoped_key: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Deleted"];
                        error: null;
                    };
                };
            };
        };
    };
    list_webhooks: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Webhook"][];
                        error: null;
                        /** @description Present if a search could not look everywhere. It says what to ask for. */
                        incomplete?: string;
                    };
                };
            };
        };
    };
    create_webhook: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    url: string;
                    /** @description By default, all. */
                    events?: string[];
                    /** @description At least 16 characters. By default, one is made. */
                    secret?: string;
                    /** @default true */
                    active?: boolean;
                };
            };
        };
        responses: {
            /** @description An earlier call made it. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["CreatedWebhook"];
                        error: null;
                    };
                };
            };
        };
    };
    delete_webhook: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                webhookId: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Done. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": {
                        data: components["schemas"]["Deleted"];
                        error: null;
                    };
                };
            };
        };
    };
}
