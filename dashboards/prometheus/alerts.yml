# Each node counts its own requests, so counters are summed. Every node reports the whole store, so gauges take max().
groups:
  - name: ordergate-models
    rules:
      - alert: OrdergateRejectionSpike
        expr: |
          sum by (account) (increase(ordergate_actions_total{status="rejected"}[5m]))
            / sum by (account) (increase(ordergate_actions_total[5m])) > 0.25
          and sum by (account) (increase(ordergate_actions_total{status="rejected"}[5m])) >= 10
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the actions on {{ $labels.account }} are being rejected."
          action: Find the bot and the code on the dashboard. Roll back its last model or prompt change, or halt it.

      - alert: OrdergateDegenerateSells
        expr: |
          sum by (account) (increase(ordergate_rejections_total{
            action=~"sell|cover|close", code=~"pct_out_of_range|pct_not_a_number|size_missing|size_invalid"
          }[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A sell on {{ $labels.account }} had no usable size, and was rejected.
          action: Nothing was sold. Read the response to see whether the model meant to exit, then fix its prompt.

      - alert: OrdergateUnreadableResponses
        expr: |
          sum by (account) (increase(ordergate_refusals_total[15m]))
            / sum by (account) (increase(ordergate_decisions_total[15m])) > 0.05
          and sum by (account) (increase(ordergate_refusals_total[15m])) >= 3
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the responses for {{ $labels.account }} cannot be read."
          action: Read the response_refused log lines. For response_truncated, raise the model's output limit.

  - name: ordergate-accounts
    rules:
      # The gauge lasts until the account is resumed. The counter adds quarantined bots, which leave it active.
      - alert: OrdergateBreakerTripped
        expr: |
          max by (account, limit) (ordergate_breaker_tripped) > 0
          or sum by (account, limit) (increase(ordergate_breaker_trips_total{limit="quarantine"}[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.limit }} tripped on {{ $labels.account }}."
          action: Read the reason in GET /v1/state. Review the positions or the bot before an operator resumes it.

      - alert: OrdergateStaleQuotes
        expr: max by (account) (ordergate_stale_quotes) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.account }} has no fresh quote for {{ $value }} of its tickers."
          action: Check the feed that calls PUT /v1/quotes. An enforced max_quote_age blocks sells as well as buys.

      - alert: OrdergateSuspectQuotes
        expr: max by (account) (ordergate_suspect_quotes) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.account }} cannot trade {{ $value }} of its tickers, whose quotes have jumped."
          action: See GET /v1/quotes. If the move is real, confirm it with PUT /v1/quotes?confirm=true, so that stops fire.

      - alert: OrdergateBarsStopped
        expr: max by (account) (ordergate_stalled_strategies) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Bars have stopped for {{ $value }} of the active strategies on {{ $labels.account }}."
          action: Find the series in GET /v1/bars, and check its feed. Without bars a strategy gives no signal, not even to exit.

      - alert: OrdergateCalendarEnding
        expr: max by (calendar) (ordergate_calendar_left_seconds) / 86400 <= 30
        labels:
          severity: warning
        annotations:
          summary: "The calendar {{ $labels.calendar }} has {{ $value }} days left."
          action: Upgrade exchange_calendars and restart. Past its last day, only protective exits trade.

      - alert: OrdergateOrderStateUnknown
        expr: max by (account) (ordergate_working_orders{status="unknown"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The state of {{ $value }} of the orders on {{ $labels.account }} is unknown.
          action: Look each one up at the broker by its order id. It may have filled, so do not submit it again.

      # It also fires behind a halt or another breaker, where drift trips nothing.
      - alert: OrdergateDrift
        expr: max by (account) (ordergate_drift_differences) > 0
        labels:
          severity: critical
        annotations:
          summary: The books of {{ $labels.account }} differ from the broker's.
          action: Read the drift in GET /v1/accounts/NAME/broker, and check it at the broker. If the broker is right, adopt.

      - alert: OrdergateBrokerFailing
        expr: max by (account) (ordergate_broker_failing) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Calls to the broker of {{ $labels.account }} are failing.
          action: Read the broker_call_failed log lines. Check the keys and the broker. Orders, cancels and fills may not get through.

      - alert: OrdergateExitHeld
        expr: max by (account) (ordergate_exits{state="held"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} of the protective exits on {{ $labels.account }} reached a level and cannot sell."
          action: Read held_by in the portfolio's exits. Lift what holds them, or sell at the broker. Nothing limits the loss now.

      - alert: OrdergateNearLiquidation
        expr: max by (account) (ordergate_liquidation_distance_ratio) < 0.01
        labels:
          severity: critical
        annotations:
          summary: "A move of {{ $value | humanizePercentage }} would liquidate a position on {{ $labels.account }}."
          action: Find it by its liquidation_price in the portfolio. Close it, or accept the loss of its margin.

      - alert: OrdergateNearMarginCall
        expr: max by (account) (ordergate_maintenance_margin) > 0.8 * max by (account) (ordergate_equity)
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The maintenance margin of {{ $labels.account }} is over 80% of its equity.
          action: Reduce its positions or add cash. Below maintenance, a broker may close positions of its own choice.

      - alert: OrdergateLiquidated
        expr: sum by (account) (increase(ordergate_liquidations_total[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: A position on {{ $labels.account }} was liquidated.
          action: Read GET /v1/accounts/NAME/adjustments. Consider require_stop and min_liquidation_distance_pct.

  - name: ordergate-service
    rules:
      - alert: OrdergateDown
        expr: up{job="ordergate"} == 0 or absent(up{job="ordergate"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot scrape {{ or $labels.instance "any gateway" }}.
          action: Try /healthz. If it answers, check the scrape's address and token. If not, read the log and restart.

      - alert: OrdergateCommitsFailing
        expr: increase(ordergate_commit_failures_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} failed to commit to its store."
          action: Read the commit_failed log lines, and check the disk or database. Bots get 503, and so do halts.

      - alert: OrdergateNotifyFailing
        expr: max(ordergate_notify_failing) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Notifications are not reaching {{ $value }} of the destinations.
          action: Read the notify_failed log lines, then run ordergate notify test. Until then, watch Control for questions and halts.
