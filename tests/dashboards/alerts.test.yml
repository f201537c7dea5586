# For `promtool test rules`. In each test, `quiet` is the case that must not fire.
rule_files:
  - ../../dashboards/prometheus/alerts.yml

tests:
  - name: a spike needs both a share and a number of rejections, over all nodes
    interval: 1m
    input_series:
      - { series: 'ordergate_actions_total{account="paper", status="admitted", instance="a"}', values: 0+3x30 }
      - { series: 'ordergate_actions_total{account="paper", status="rejected", instance="a"}', values: 0x9 1.5+1.5x9 15x10 }
      - { series: 'ordergate_actions_total{account="paper", status="rejected", instance="b"}', values: 0x9 1.5+1.5x9 15x10 }
      - { series: 'ordergate_actions_total{account="quiet-few", status="rejected"}', values: 0+1x30 }
      - { series: 'ordergate_actions_total{account="quiet-busy", status="admitted"}', values: 0+100x30 }
      - { series: 'ordergate_actions_total{account="quiet-busy", status="rejected"}', values: 0+10x30 }
    alert_rule_test:
      - { alertname: OrdergateRejectionSpike, eval_time: 9m }
      - alertname: OrdergateRejectionSpike
        eval_time: 18m
        exp_alerts:
          - exp_labels: { account: paper, severity: warning }
            exp_annotations:
              summary: 50% of the actions on paper are being rejected.
              action: Find the bot and the code on the dashboard. Roll back its last model or prompt change, or halt it.
      - { alertname: OrdergateRejectionSpike, eval_time: 30m }

  - name: the first degenerate sell fires
    interval: 1m
    input_series:
      - { series: 'ordergate_rejections_total{account="paper", action="sell", code="pct_out_of_range"}', values: 0x4 1x25 }
      - { series: 'ordergate_rejections_total{account="quiet", action="buy", code="pct_out_of_range"}', values: 0+1x30 }
      - { series: 'ordergate_rejections_total{account="quiet", action="sell", code="no_position"}', values: 0+1x30 }
    alert_rule_test:
      - { alertname: OrdergateDegenerateSells, eval_time: 4m }
      - alertname: OrdergateDegenerateSells
        eval_time: 5m
        exp_alerts:
          - exp_labels: { account: paper, severity: warning }
            exp_annotations:
              summary: A sell on paper had no usable size, and was rejected.
              action: Nothing was sold. Read the response to see whether the model meant to exit, then fix its prompt.
      - { alertname: OrdergateDegenerateSells, eval_time: 25m }

  - name: unreadable responses need both a share and a number
    interval: 1m
    input_series:
      - { series: 'ordergate_refusals_total{account="paper", code="response_truncated"}', values: 0+1x20 }
      - { series: 'ordergate_decisions_total{account="paper"}', values: 0+5x20 }
      - { series: 'ordergate_refusals_total{account="quiet-few", code="no_decision"}', values: 0x9 1x10 }
      - { series: 'ordergate_decisions_total{account="quiet-few"}', values: 0x9 1x10 }
      - { series: 'ordergate_refusals_total{account="quiet-busy", code="no_decision"}', values: 0+1x20 }
      - { series: 'ordergate_decisions_total{account="quiet-busy"}', values: 0+100x20 }
    alert_rule_test:
      - { alertname: OrdergateUnreadableResponses, eval_time: 1m }
      - alertname: OrdergateUnreadableResponses
        eval_time: 15m
        exp_alerts:
          - exp_labels: { account: paper, severity: warning }
            exp_annotations:
              summary: 20% of the responses for paper cannot be read.
              action: Read the response_refused log lines. For response_truncated, raise the model's output limit.

  - name: a loss breaker fires until it is lifted, and a quarantine for 15 minutes
    interval: 1m
    input_series:
      - { series: 'ordergate_breaker_tripped{account="paper", limit="max_drawdown_pct", instance="a"}', values: 0x4 1x29 0x9 }
      - { series: 'ordergate_breaker_tripped{account="paper", limit="max_drawdown_pct", instance="b"}', values: 0x4 1x29 0x9 }
      - { series: 'ordergate_breaker_tripped{account="paper", limit="quarantine"}', values: 0x44 }
      - { series: 'ordergate_breaker_trips_total{account="paper", limit="quarantine"}', values: 0x4 1x39 }
      - { series: 'ordergate_breaker_tripped{account="quiet", limit="max_drawdown_pct"}', values: 0x44 }
    alert_rule_test:
      - { alertname: OrdergateBreakerTripped, eval_time: 4m }
      - alertname: OrdergateBreakerTripped
        eval_time: 5m
        exp_alerts:
          - &drawdown
            exp_labels: { account: paper, limit: max_drawdown_pct, severity: critical }
            exp_annotations:
              summary: max_drawdown_pct tripped on paper.
              action: &review Read the reason in GET /v1/state. Review the positions or the bot before an operator resumes it.
          - exp_labels: { account: paper, limit: quarantine, severity: critical }
            exp_annotations: { summary: quarantine tripped on paper., action: *review }
      - { alertname: OrdergateBreakerTripped, eval_time: 30m, exp_alerts: [*drawdown] }
      - { alertname: OrdergateBreakerTripped, eval_time: 40m }

  - name: stale quotes must last, and two nodes do not double them
    interval: 1m
    input_series:
      - { series: 'ordergate_stale_quotes{account="paper", instance="a"}', values: 0 3x5 0x3 }
      - { series: 'ordergate_stale_quotes{account="paper", instance="b"}', values: 0 3x5 0x3 }
      - { series: 'ordergate_stale_quotes{account="quiet"}', values: 0 1 0 1 0 1 0x4 }
    alert_rule_test:
      - { alertname: OrdergateStaleQuotes, eval_time: 2m }
      - alertname: OrdergateStaleQuotes
        eval_time: 5m
        exp_alerts:
          - exp_labels: { account: paper, severity: warning }
            exp_annotations:
              summary: paper has no fresh quote for 3 of its tickers.
              action: Check the feed that calls PUT /v1/quotes. An enforced max_quote_age blocks sells as well as buys.
      - { alertname: OrdergateStaleQuotes, eval_time: 8m }

  - name: a suspect quote must last, and a single glitch does not
    interval: 1m
    input_series:
      - { series: 'ordergate_suspect_quotes{account="paper"}', values: 0 2x4 0x3 }
      - { series: 'ordergate_suspect_quotes{account="quiet"}', values: 0 1 0 1 0x4 }
    alert_rule_test:
      - { alertname: OrdergateSuspectQuotes, eval_time: 1m }
      - alertname: OrdergateSuspectQuotes
        eval_time: 3m
        exp_alerts:
          - exp_labels: { account: paper, severity: critical }
            exp_annotations:
              summary: paper cannot trade 2 of its tickers, whose quotes have jumped.
              action: See GET /v1/quotes. If the move is real, confirm it with PUT /v1/quotes?confirm=true, so that stops fire.

  - name: a calendar is named while it is about to end
    interval: 1m
    input_series:
      - { series: 'ordergate_calendar_left_seconds{calendar="XSES"}', values: 2678400 2678400 2592000 2592000 stale }
    alert_rule_test:
      - { alertname: OrdergateCalendarEnding, eval_time: 1m }
      - alertname: OrdergateCalendarEnding
        eval_time: 3m
        exp_alerts:
          - exp_labels: { calendar: XSES, severity: warning }
            exp_annotations:
              summary: The calendar XSES has 30 days left.
              action: Upgrade exchange_calendars and restart. Past its last day, only protective exits trade.

  - name: an unknown order must last, and two nodes do not double it
    interval: 1m
    input_series:
      - { series: 'ordergate_working_orders{account="live", status="unknown", instance="a"}', values: 0 1x4 0x3 }
      - { series: 'ordergate_working_orders{account="live", status="unknown", instance="b"}', values: 0 1x4 0x3 }
      - { series: 'ordergate_working_orders{account="quiet", status="open"}', values: 5x9 }
    alert_rule_test:
      - { alertname: OrdergateOrderStateUnknown, eval_time: 1m }
      - alertname: OrdergateOrderStateUnknown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { account: live, severity: critical }
            exp_annotations:
              summary: The state of 1 of the orders on live is unknown.
              action: Look each one up at the broker by its order id. It may have filled, so do not submit it again.
      - { alertname: OrdergateOrderStateUnknown, eval_time: 7m }

  - name: an exit that stays held fires once for two nodes, and a brief hold or an armed exit does not
    interval: 1m
    input_series:
      - { series: 'ordergate_exits{account="live", state="held", instance="a"}', values: 0 1 0 2 2 2 0 }
      - { series: 'ordergate_exits{account="live", state="held", instance="b"}', values: 0 1 0 2 2 2 0 }
      - { series: 'ordergate_exits{account="quiet", state="armed", instance="a"}', values: 3x6 }
    alert_rule_test:
      - { alertname: OrdergateExitHeld, eval_time: 1m }
      - alertname: OrdergateExitHeld
        eval_time: 4m
        exp_alerts:
          - exp_labels: { account: live, severity: critical }
            exp_annotations:
              summary: 2 of the protective exits on live reached a level and cannot sell.
              action: Read held_by in the portfolio's exits. Lift what holds them, or sell at the broker. Nothing limits the loss now.
      - { alertname: OrdergateExitHeld, eval_time: 6m }

  - name: drift fires at once, and a failing broker when it lasts, on whichever node calls it
    interval: 1m
    input_series:
      - { series: 'ordergate_drift_differences{account="live", instance="a"}', values: 0 2 2 0x5 }
      - { series: 'ordergate_broker_failing{account="live", instance="a"}', values: 0 1 0 1 1 1 0 }
      - { series: 'ordergate_broker_failing{account="live", instance="b"}', values: 0x6 }
    alert_rule_test:
      - alertname: OrdergateDrift
        eval_time: 1m
        exp_alerts:
          - exp_labels: { account: live, severity: critical }
            exp_annotations:
              summary: The books of live differ from the broker's.
              action: Read the drift in GET /v1/accounts/NAME/broker, and check it at the broker. If the broker is right, adopt.
      - { alertname: OrdergateDrift, eval_time: 3m }
      - { alertname: OrdergateBrokerFailing, eval_time: 1m }
      - alertname: OrdergateBrokerFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { account: live, severity: critical }
            exp_annotations:
              summary: Calls to the broker of live are failing.
              action: Read the broker_call_failed log lines. Check the keys and the broker. Orders, cancels and fills may not get through.
      - { alertname: OrdergateBrokerFailing, eval_time: 6m }

  - name: a node that stays down fires, and so does a job with no nodes
    interval: 1m
    input_series:
      - { series: 'up{job="ordergate", instance="a"}', values: 1 0 1 0 0 0 1 stale }
      - { series: 'up{job="quiet", instance="b"}', values: 0x10 }
    alert_rule_test:
      - { alertname: OrdergateDown, eval_time: 1m }
      - alertname: OrdergateDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { job: ordergate, instance: a, severity: critical }
            exp_annotations:
              summary: Prometheus cannot scrape a.
              action: &probe Try /healthz. If it answers, check the scrape's address and token. If not, read the log and restart.
      - { alertname: OrdergateDown, eval_time: 6m }
      - alertname: OrdergateDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: { job: ordergate, severity: critical }
            exp_annotations: { summary: Prometheus cannot scrape any gateway., action: *probe }

  - name: one failed commit fires, and a restart does not
    interval: 1m
    input_series:
      - { series: 'ordergate_commit_failures_total{instance="a"}', values: 0x4 1x10 }
      - { series: 'ordergate_commit_failures_total{instance="quiet"}', values: 7x3 0x11 }
    alert_rule_test:
      - { alertname: OrdergateCommitsFailing, eval_time: 4m }
      - alertname: OrdergateCommitsFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: a failed to commit to its store.
              action: Read the commit_failed log lines, and check the disk or database. Bots get 503, and so do halts.
      - { alertname: OrdergateCommitsFailing, eval_time: 12m }

  - name: margin running out
    interval: 1m
    input_series:
      - { series: 'ordergate_liquidation_distance_ratio{account="perps"}', values: 0.05 0.005 stale }
      - { series: 'ordergate_liquidations_total{account="perps"}', values: 0 0 1x20 }
      - { series: 'ordergate_maintenance_margin{account="hedged"}', values: 90x4 }
      - { series: 'ordergate_equity{account="hedged", currency="USD"}', values: 200 110 110 200 }
    alert_rule_test:
      - { alertname: OrdergateNearLiquidation, eval_time: 0m }
      - alertname: OrdergateNearLiquidation
        eval_time: 1m
        exp_alerts:
          - exp_labels: { account: perps, severity: critical }
            exp_annotations:
              summary: A move of 0.5% would liquidate a position on perps.
              action: Find it by its liquidation_price in the portfolio. Close it, or accept the loss of its margin.
      - alertname: OrdergateLiquidated
        eval_time: 2m
        exp_alerts:
          - exp_labels: { account: perps, severity: critical }
            exp_annotations:
              summary: A position on perps was liquidated.
              action: Read GET /v1/accounts/NAME/adjustments. Consider require_stop and min_liquidation_distance_pct.
      - { alertname: OrdergateLiquidated, eval_time: 20m }
      - alertname: OrdergateNearMarginCall
        eval_time: 2m
        exp_alerts:
          - exp_labels: { account: hedged, severity: warning }
            exp_annotations:
              summary: The maintenance margin of hedged is over 80% of its equity.
              action: Reduce its positions or add cash. Below maintenance, a broker may close positions of its own choice.
      - { alertname: OrdergateNearMarginCall, eval_time: 3m }

  - name: one late bar is quiet, and bars that have stopped fire once for two nodes
    interval: 1m
    input_series:
      - { series: 'ordergate_stalled_strategies{account="rules", instance="a"}', values: 0 2 0 2 2 2 0 }
      - { series: 'ordergate_stalled_strategies{account="rules", instance="b"}', values: 0 2 0 2 2 2 0 }
    alert_rule_test:
      - { alertname: OrdergateBarsStopped, eval_time: 3m }
      - alertname: OrdergateBarsStopped
        eval_time: 5m
        exp_alerts:
          - exp_labels: { account: rules, severity: warning }
            exp_annotations:
              summary: Bars have stopped for 2 of the active strategies on rules.
              action: Find the series in GET /v1/bars, and check its feed. Without bars a strategy gives no signal, not even to exit.
      - { alertname: OrdergateBarsStopped, eval_time: 6m }

  - name: a retry that works is quiet, and a failing destination fires once, whichever node delivers
    interval: 1m
    input_series:
      - { series: 'ordergate_notify_failing{instance="a"}', values: 0 1 1 0 1 1 1 0 0 0 0 }
      - { series: 'ordergate_notify_failing{instance="b"}', values: 0 0 0 0 0 0 1 2 2 2 0 }
    alert_rule_test:
      - { alertname: OrdergateNotifyFailing, eval_time: 2m }
      - { alertname: OrdergateNotifyFailing, eval_time: 8m }
      - alertname: OrdergateNotifyFailing
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Notifications are not reaching 2 of the destinations.
              action: Read the notify_failed log lines, then run ordergate notify test. Until then, watch Control for questions and halts.
      - { alertname: OrdergateNotifyFailing, eval_time: 10m }
