# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a held node alerts once, however many processes report it
    interval: 1m
    input_series:
      - { series: 'mnme_held_nodes{job="mnme",instance="a"}', values: 0 2x10 }
      - { series: 'mnme_held_nodes{job="mnme",instance="b"}', values: 0 2x10 }
    alert_rule_test:
      - { eval_time: 4m, alertname: MnmeNodeHeld, exp_alerts: [] }
      - eval_time: 7m
        alertname: MnmeNodeHeld
        exp_alerts:
          - exp_labels: { job: mnme, severity: warning }
            exp_annotations:
              summary: 'Held nodes: 2. They stay out of service until someone acts.'
              description: '"mnme list --state Held" names the operations, and "mnme status ID" says how to free them.'

  - name: a silent ledger is wedged only while Temporal answers
    interval: 1m
    input_series:
      - { series: 'mnme_ledger_up{job="mnme"}', values: 0x20 }
      - { series: 'mnme_temporal_up{job="mnme"}', values: 0x9 1x10 }
    alert_rule_test:
      - { eval_time: 8m, alertname: MnmeLedgerWedged, exp_alerts: [] }
      - eval_time: 15m
        alertname: MnmeLedgerWedged
        exp_alerts:
          - exp_labels: { job: mnme, severity: critical }
            exp_annotations:
              summary: Temporal answers, and the admission ledger does not. No operation can start or end.
              description: Check that a worker is running, then look at the workflow "admission" in the Web UI.

  - name: a held rollout alerts, and one that is under way does not
    interval: 1m
    input_series:
      - { series: 'mnme_rollouts{job="mnme",state="In Progress"}', values: 3x20 }
      - { series: 'mnme_rollouts{job="mnme",state="Held"}', values: 0x9 1x10 }
    alert_rule_test:
      - { eval_time: 9m, alertname: MnmeRolloutHeld, exp_alerts: [] }
      - eval_time: 16m
        alertname: MnmeRolloutHeld
        exp_alerts:
          - exp_labels: { job: mnme, severity: warning }
            exp_annotations:
              summary: 'Rollouts that are stopped or paused: 1. "mnme rollout list --state Held" names them.'

  - name: drift alerts only where the baseline leaves it, and each node counts once
    interval: 1m
    input_series:
      - { series: 'mnme_drift_nodes{job="mnme",instance="a",state="drifted"}', values: 7x60 }
      - { series: 'mnme_drift_unrepaired_nodes{job="mnme",instance="a",why="newer"}', values: 0x29 2x30 }
      - { series: 'mnme_drift_unrepaired_nodes{job="mnme",instance="b",why="newer"}', values: 0x29 2x30 }
      - { series: 'mnme_drift_unrepaired_nodes{job="mnme",instance="a",why="failed"}', values: 0x29 1x30 }
    alert_rule_test:
      - { eval_time: 25m, alertname: MnmeNodesDrifted, exp_alerts: [] }
      - eval_time: 50m
        alertname: MnmeNodesDrifted
        exp_alerts:
          - exp_labels: { job: mnme, severity: warning }
            exp_annotations:
              summary: 'Drifted nodes that the baseline will not repair: 3. "mnme drift" names them.'

  - name: surveys that have stopped alert, although the last one went well
    interval: 1m
    input_series:
      - { series: 'mnme_baseline_survey_ok{job="mnme"}', values: 1x60 }
      - { series: 'mnme_baseline_survey_timestamp_seconds{job="mnme"}', values: 0x60 }
      - { series: 'mnme_baseline_interval_seconds{job="mnme"}', values: 600x60 }
    alert_rule_test:
      - { eval_time: 29m, alertname: MnmeSurveyFailing, exp_alerts: [] }
      - eval_time: 50m
        alertname: MnmeSurveyFailing
        exp_alerts:
          - exp_labels: { job: mnme, severity: warning }
            exp_annotations:
              summary: The last survey for drift failed, or none has ended for three intervals. See "mnme baseline".

  - name: site files that differ alert, but not during a rolling restart
    interval: 1m
    input_series:
      - { series: 'mnme_site_files{job="mnme"}', values: 2x5 1x20 2x30 }
      - { series: 'mnme_processes_in_trouble{job="mnme",trouble="wrong_clock"}', values: 0x60 }
    alert_rule_test:
      - { eval_time: 20m, alertname: MnmeProcessesAmiss, exp_alerts: [] }
      - eval_time: 50m
        alertname: MnmeProcessesAmiss
        exp_alerts:
          - exp_labels: { job: mnme, severity: warning }
            exp_annotations:
              summary: 'A process has another site file, a broken one, no inventory or a wrong clock. "mnme fleet" says which.'
