# Every process with --metrics reports the whole site, so the rules take the maximum over them.
groups:
  - name: mnme
    rules:
      - alert: MnmeNodeHeld
        expr: max by (job) (mnme_held_nodes) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Held nodes: {{ $value }}. They stay out of service until someone acts.'
          description: '"mnme list --state Held" names the operations, and "mnme status ID" says how to free them.'

      - alert: MnmeProcessesAmiss
        expr: max by (job) (mnme_site_files) > 1 or max by (job) (mnme_processes_in_trouble) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'A process has another site file, a broken one, no inventory or a wrong clock. "mnme fleet" says which.'

      - alert: MnmeRolloutHeld
        expr: max by (job) (mnme_rollouts{state="Held"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Rollouts that are stopped or paused: {{ $value }}. "mnme rollout list --state Held" names them.'

      - alert: MnmeOperationFailed
        expr: max by (job) (mnme_operations_failed_last_hour) > 0
        labels: { severity: warning }
        annotations:
          summary: 'Operations that failed in the last hour: {{ $value }}. "mnme list --state Failed" names them.'

      - alert: MnmeNodesDrifted
        expr: sum by (job) (max by (job, why) (mnme_drift_unrepaired_nodes)) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Drifted nodes that the baseline will not repair: {{ $value }}. "mnme drift" names them.'

      - alert: MnmeBaselineSuspended
        expr: max by (job) (mnme_baseline_suspended) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The baseline repairs nothing until the manifest changes, or "mnme baseline resume".

      - alert: MnmeSurveyFailing
        expr: >-
          max by (job) (mnme_baseline_survey_ok) == 0
          or max by (job) (time() - mnme_baseline_survey_timestamp_seconds - 3 * mnme_baseline_interval_seconds) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The last survey for drift failed, or none has ended for three intervals. See "mnme baseline".

      - alert: MnmeNoticesNotArriving
        expr: max by (job) (mnme_notices_waiting) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A receiver is not taking its notices. The "delivery" workflows in the Web UI say why.

      - alert: MnmeLedgerWedged
        expr: max by (job) (mnme_ledger_up) == 0 and max by (job) (mnme_temporal_up) == 1
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Temporal answers, and the admission ledger does not. No operation can start or end.
          description: Check that a worker is running, then look at the workflow "admission" in the Web UI.

      - alert: MnmeTemporalUnreachable
        expr: max by (job) (mnme_temporal_up) == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: No mnme process can reach Temporal.

      - alert: MnmeRecordBehind
        expr: min by (job) (mnme_record_up) == 0 and max by (job) (mnme_temporal_up) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The record cannot be used or has not caught up. Notices, soaks and the baseline are waiting.
          description: The server's log says why.

      - alert: MnmeLedgerNearlyFull
        expr: max by (job) (mnme_ledger_bytes / mnme_ledger_capacity_bytes) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The ledger is nearly full. Once it is, new operations wait outside it.

      - alert: MnmePausedItself
        expr: max by (job, cause) (mnme_paused{cause!="admin"}) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'The site was paused by the {{ $labels.cause }}, and waits for "mnme resume".'

      - alert: MnmeRemediationStopped
        expr: max by (job) (mnme_remediation_storm) == 1 or max by (job) (mnme_remediation_ok) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Faulty nodes are not being mended. "mnme remediation" says why.'

      - alert: MnmeMeshLatchRunning
        expr: max by (job, mesh, latch) (mnme_mesh_latch_running) == 1
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: 'Mesh {{ $labels.mesh }} will stop its model if its {{ $labels.latch }} outage outlasts the grace.'

      - alert: MnmeMeshDown
        expr: max by (job, mesh) (mnme_mesh_ok) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'Mesh {{ $labels.mesh }} is not whole. "mnme mesh status" says why.'

      - alert: MnmeMeshNeedsPerson
        expr: max by (job, mesh) (mnme_mesh_needs_person) == 1
        labels: { severity: critical }
        annotations:
          summary: 'Mesh {{ $labels.mesh }} will not come back by itself. "mnme mesh status" says why.'
