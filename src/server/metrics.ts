// Prometheus metrics. Every label comes from a fixed list or from the site file, and never from a request.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Client } from '@temporalio/client';
import type { InjectedSinks } from '@temporalio/worker';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Backend } from '../api/backend.js';
import { readPresentFaults, remedyToWire } from '../api/remediation.js';
import { readBaseline, readSchedule } from '../app/baseline.js';
import { readRemedies, REMEDY_ORIGIN } from '../app/faults.js';
import { summaryQuery } from '../app/messages/ledger.js';
import type { MetricSinks } from '../app/messages/worker.js';
import { readNamespace } from '../app/namespace.js';
import { readReports } from '../app/processes.js';
import { requireCaughtUp } from '../app/record/follower.js';
import { suspensionOf } from '../core/drift/baseline.js';
import { DRIFT_STATES } from '../core/drift/compare.js';
import { LEFT } from '../core/drift/repairs.js';
import { unpack } from '../core/ledger/claim.js';
import { LEDGER_ID } from '../core/names.js';
import { OPEN_STATES } from '../core/operation/record.js';
import { TRAY_USES } from '../core/operation/tray-time.js';
import { summariseRemedies } from '../core/remediation/summary.js';
import { isAlias } from '../core/site/aliases.js';
import { bySettings } from '../core/site/processes.js';
import { messageOf } from '../core/text.js';
import { HOUR } from '../core/time.js';
import { traysLimit } from '../core/site/budget.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';
import { meshStatus } from '../mesh/protocol/status.js';

/** Half of Prometheus's default scrape timeout, so that a source that hangs is reported and the scrape is not lost. */
const SOURCE_MS = 5000;
/** A count is one of the few list calls that Temporal allows. */
const COUNT_KEPT_MS = 10_000;

const phaseSeconds = new Histogram({
  name: 'mnme_node_phase_duration_seconds',
  help: 'How long nodes stayed in a phase, counted by the worker that saw them leave it',
  labelNames: ['phase'],
  buckets: [1, 10, 60, 300, 900, 1800, 3600, 7200, 14_400, 43_200, 86_400, 259_200],
  registers: [],
});

const traySeconds = new Counter({
  name: 'mnme_tray_seconds_total',
  help: "Where compute trays' time under operations went, counted by the worker that saw the operation end",
  labelNames: ['use'],
  registers: [],
});
for (const use of TRAY_USES) traySeconds.inc({ use }, 0);

export const metricSinks: InjectedSinks<MetricSinks> = {
  metrics: {
    timeSpent: {
      callDuringReplay: false,
      fn(_workflow, time) {
        for (const use of TRAY_USES) traySeconds.inc({ use }, Math.max(0, time[use]) / 1000);
      },
    },
    phasesEnded: {
      callDuringReplay: false,
      fn(_workflow, entered, now) {
        for (const [phase, since] of entered) phaseSeconds.observe({ phase }, (now - since) / 1000);
      },
    },
  },
};

export async function startMetrics(
  backend: Backend,
  { host, port }: { host: string; port: number },
): Promise<{ url: string; close(): void }> {
  // Scrapes that overlap share one reading, so that they cannot crowd the ledger.
  let scraping: Promise<string> | undefined;
  const server = createServer((request, response) => {
    if (request.url?.split('?')[0] !== '/metrics') return void response.writeHead(404).end('try /metrics\n');
    (scraping ??= scrape(backend).finally(() => (scraping = undefined))).then(
      (text) => response.writeHead(200, { 'content-type': Registry.PROMETHEUS_CONTENT_TYPE }).end(text),
      () => response.writeHead(500).end(),
    );
  });
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new Error(`--metrics: ${messageOf(error)}`);
  });
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}/metrics`,
    close: () => server.close().closeAllConnections(),
  };
}

type Report = (name: string, help: string, value: number | boolean, labels?: Record<string, string | number>) => void;

/** Gauges are made anew each time: what could not be read is absent, and never stale. */
async function scrape(backend: Backend): Promise<string> {
  const registry = new Registry();
  registry.registerMetric(phaseSeconds);
  registry.registerMetric(traySeconds);
  const report: Report = (name, help, value, labels = {}) => {
    const known = registry.getSingleMetric(name) as Gauge | undefined;
    const gauge = known ?? new Gauge({ name, help, labelNames: Object.keys(labels), registers: [registry] });
    gauge.set(labels, Number(value));
  };
  const answers = (source: string, read: (backend: Backend, report: Report) => Promise<void>): Promise<boolean> =>
    Promise.race([
      backend.temporal.withDeadline(Date.now() + SOURCE_MS, () => read(backend, report)),
      once(AbortSignal.timeout(SOURCE_MS), 'abort').then(() => Promise.reject(new Error('no answer in time'))),
    ]).then(
      () => true,
      (error: unknown) => (log.warn(`metrics: cannot read ${source}: ${messageOf(error)}`), false),
    );

  const [temporal, record, ledger, meshes] = await Promise.all([
    answers('Temporal', reportNotices),
    answers('the record', reportWork),
    answers('the ledger', reportLedger),
    answers('a mesh', reportMeshes),
    answers('the inventory', reportBudget),
    answers('the baseline', reportBaseline),
    answers('remediation', reportRemediation),
    answers('the processes', reportProcesses),
  ]);
  report('mnme_temporal_up', 'Whether Temporal answered', temporal);
  report('mnme_record_up', 'Whether the record answered, and has caught up with Temporal', record);
  report('mnme_ledger_up', 'Whether the ledger answered a query. A wedged one still shows as running', ledger);
  if (backend.meshes.length > 0) report('mnme_meshes_up', 'Whether every mesh could be polled', meshes);
  return registry.metrics();
}

async function reportWork({ store, follower }: Backend, report: Report): Promise<void> {
  requireCaughtUp(follower);
  for (const state of OPEN_STATES)
    report('mnme_operations', 'Open operations', await store.count({ subject: 'operation', state }), { state });
  for (const state of OPEN_STATES)
    report('mnme_rollouts', 'Open rollouts', await store.count({ subject: 'rollout', state }), { state });
  const lately = { subject: 'operation', state: 'Failed', since: siteTime() - HOUR } as const;
  // A remedy that fails is followed by another, or by a hold.
  const failed = (await store.count(lately)) - (await store.count({ ...lately, origin: REMEDY_ORIGIN }));
  report('mnme_operations_failed_last_hour', 'Operations that ended as Failed in the last hour', failed);
}

const noticeCounts = new WeakMap<Client, { waiting: number; at: number }>();

async function reportNotices({ temporal }: Backend, report: Report): Promise<void> {
  let known = noticeCounts.get(temporal);
  if (known && performance.now() - known.at < COUNT_KEPT_MS) await readNamespace(temporal);
  else {
    const { count } = await temporal.workflow.count("WorkflowType = 'delivery' AND ExecutionStatus = 'Running'");
    noticeCounts.set(temporal, (known = { waiting: count, at: performance.now() }));
  }
  report('mnme_notices_waiting', 'Notices that their receiver has not taken yet', known.waiting);
}

async function reportLedger(backend: Backend, report: Report): Promise<void> {
  const ledger = await backend.temporal.workflow.getHandle(LEDGER_ID).query(summaryQuery);
  for (const standing of ['waiting', 'running', 'held'] as const)
    report('mnme_ledger_claims', 'Operations in the ledger', ledger[standing], { standing });
  report('mnme_ledger_bytes', "The size of the ledger's state", ledger.bytes);
  report('mnme_ledger_capacity_bytes', 'The size at which new operations wait outside it', ledger.capacityBytes);
  report('mnme_held_nodes', 'Nodes that stay out of service until someone acts', ledger.heldNodes);
  report(
    'mnme_retired_trays',
    'Trays that are away for repair',
    [...unpack(ledger.retired ?? '').keys()].filter((key) => !isAlias(key)).length,
  );
  report('mnme_trays_out', 'Compute trays that count against the budget', ledger.traysOut);
  report('mnme_breaker_failures', 'Operations in a row with a failed or unknown outcome', ledger.failuresInARow);
  const pausedBy = ledger.pause?.cause ?? (ledger.rebuilding && 'rebuild');
  for (const cause of ['admin', 'breaker', 'rebuild'])
    report('mnme_paused', 'Whether the site is paused', pausedBy === cause, { cause });
}

/** Apart from the ledger, so that a slow inventory does not make that look wedged. */
async function reportBudget(backend: Backend, report: Report): Promise<void> {
  const limit = backend.budget && traysLimit(backend.budget, await backend.inventory.topology());
  if (limit !== undefined) report('mnme_trays_budget', 'Compute trays that may be out of service', limit);
}

async function reportProcesses({ temporal }: Backend, report: Report): Promise<void> {
  const all = await readReports(temporal);
  report('mnme_site_files', 'How many different site files the running processes are on', bySettings(all).length);
  const troubles = {
    broken_site_file: all.filter(({ broken }) => broken),
    needs_restart: all.filter(({ pending }) => pending),
    unverified_site: all.filter(({ isUnverified }) => isUnverified),
    wrong_clock: all.filter(({ aheadMs }) => aheadMs !== 0),
  };
  for (const [trouble, { length }] of Object.entries(troubles))
    report('mnme_processes_in_trouble', 'Running processes that need a person', length, { trouble });
}

/** From the last survey, so that a scrape reads no device. */
async function reportBaseline({ temporal }: Backend, report: Report): Promise<void> {
  const schedule = await readSchedule(temporal);
  if (!schedule) return;
  report('mnme_baseline_interval_seconds', 'The time between surveys for drift', schedule.everyMs / 1000);
  const record = await readBaseline(temporal);
  if (!record) return;
  report('mnme_baseline_suspended', 'Whether its repairs are suspended', suspensionOf(record) !== undefined);
  if (!record.survey) return;
  const { at, problem, nodes, fates } = record.survey;
  report('mnme_baseline_survey_timestamp_seconds', 'When the last survey ended', at / 1000);
  report('mnme_baseline_survey_ok', 'Whether it read the site, and started the rollout that it wanted', !problem);
  if (nodes.current === undefined) return;
  for (const state of DRIFT_STATES)
    report('mnme_drift_nodes', "Nodes against the site's manifests", nodes[state] ?? 0, { state });
  for (const why of LEFT)
    report('mnme_drift_unrepaired_nodes', 'Drifted nodes that need a person', fates[why] ?? 0, { why });
}

async function reportRemediation(backend: Backend, report: Report): Promise<void> {
  if (!backend.remediation) return;
  const { faults, faultCount, storm, problem, strayCount } = await readPresentFaults(backend);
  const remedies = await readRemedies(backend.store, { since: siteTime() - backend.remediation.rememberMs });
  report('mnme_remediation_ok', 'Whether it can look for faults', !problem);
  report('mnme_remediation_storm', 'Whether a storm holds remedies back', storm !== undefined);
  report('mnme_faults', 'Nodes with a fault that a rule fits', faultCount);
  report(
    'mnme_faults_left',
    'Those that are left to a person',
    faults.filter(({ standing }) => standing === 'left').length,
  );
  report('mnme_stray_alerts', 'Alerts that name no node of the site, or several', strayCount);
  const { faults: treated, mendedBy, medianMendMs, repeaters } = summariseRemedies(remedies.map(remedyToWire));
  report('mnme_faults_treated', 'Faults that got a remedy within remediation.remember', treated);
  for (const [remedy, mended] of Object.entries(mendedBy))
    report('mnme_faults_mended', 'Those that were mended', mended, { remedy });
  if (medianMendMs !== undefined)
    report('mnme_mend_seconds', "The median time from a fault to its node's return", medianMendMs / 1000);
  report('mnme_nodes_failing_again', 'Nodes that had more than one of them', repeaters.length);
}

async function reportMeshes({ meshes, temporal }: Backend, report: Report): Promise<void> {
  const polls = meshes.map(async ({ open }) => {
    const { mesh, gateOpen, problems, needsPerson, ranks } = await meshStatus(open(), () => Promise.resolve(temporal));
    report('mnme_mesh_gate_open', 'Whether a model may start', gateOpen, { mesh });
    report('mnme_mesh_ok', 'Whether it is whole, or held for maintenance', problems.length === 0, { mesh });
    report('mnme_mesh_needs_person', 'Whether automatic recovery has given up', needsPerson !== undefined, { mesh });
    for (const { rank, source, phase, latches } of ranks) {
      report('mnme_mesh_rank_up', "Whether the rank's agent answered", source === 'agent', { mesh, rank });
      report('mnme_mesh_rank_failed', 'Whether the rank has failed', phase === 'failed', { mesh, rank });
      for (const latch of ['management', 'peer']) {
        const running = latches.find((found) => found.latch === latch);
        const labels = { mesh, rank, latch };
        report('mnme_mesh_latch_running', 'Whether the latch runs', running !== undefined, labels);
        if (running)
          report('mnme_mesh_latch_remaining_seconds', 'Until the model is stopped', running.remainingMs / 1000, labels);
      }
    }
  });
  await Promise.all(polls);
}
